// A map of each flavor's racks, with one bar for each node. It shows the flavor's most used device, or else cpu.

import { h, percent, update } from '../dom.js';
import { amount, count, parse } from '../format.js';
import { card, empty, heading, legend, muted } from '../parts.js';

const parts = { used: 'Used', free: 'Free', reserved: 'Reserved', unavailable: 'Unavailable' };
const mostDrawn = 1000; // With more nodes than this, a rack has one bar in all.
const { compare } = new Intl.Collator('en', { numeric: true }); // So rack-2 comes before rack-10.
const byName = (a, b) => compare(a.node ?? a.rack ?? '', b.node ?? b.rack ?? '');
const roomIn = (group, resource) => group.resources?.find((room) => room.resource === resource) ?? { resource };
const say = (room) => Object.keys(parts).filter((part) => part === 'free' || parse(room[part]) > 0).map((part) => `${amount(room.resource, parse(room[part]))} ${part}`).join(', ');

function bar(group, resource) {
  const room = roomIn(group, resource);
  const label = [group.node ?? group.rack, say(room), group.unavailable, group.reservation].filter(Boolean).join(': ');
  return h('span', { class: 'bar', role: 'img', title: label, 'aria-label': label },
    Object.keys(parts).map((part) => parse(room[part]) > 0 && h('i', { class: part, style: { width: percent(parse(room[part]) / parse(room.total)) } })));
}

export function nodes() {
  const element = h('div');
  function show({ flavors, racks = [], items = [] }) {
    const key = (group) => `${group.flavor} ${group.rack}`;
    const summed = items.length > mostDrawn;
    const members = Map.groupBy(summed ? [] : items.toSorted(byName), key);
    update(element, heading('Nodes', `Each bar is a ${summed ? 'rack' : 'node'}`), !flavors?.length ? empty('No nodes') : flavors.map((flavor) => {
      const resource = flavor.resources?.filter((room) => room.device).sort((a, b) => parse(b.used) - parse(a.used))[0]?.resource ?? 'cpu';
      const own = racks.filter((rack) => rack.flavor === flavor.flavor).sort(byName);
      return card(flavor.flavor ?? 'In no flavor', legend(parts), h('p', {}, `${count(flavor.nodes, 'node')} · ${resource}: ${say(roomIn(flavor, resource))}`),
        h('div', { class: summed ? 'racks summed' : 'racks' }, (own.length > 0 ? own : [flavor]).map((rack) => h('div', { class: rack.rack ? 'rack' : 'rack whole' },
          rack.rack && h('p', {}, h('strong', {}, rack.rack), ' ', muted(say(roomIn(rack, resource)))),
          (members.get(key(rack)) ?? [rack]).map((node) => bar(node, resource))))));
    }));
  }
  return { title: 'Nodes', source: 'nodes', element, show, interval: 10000 };
}
