// The tree of cohorts and queues, with their quota.

import { h, update } from '../dom.js';
import { count, number, requests } from '../format.js';
import { address, badge, empty, heading, muted, queueLink, unanswered, withQuery } from '../parts.js';
import { quotaBars, quotaLegend, quotaTitles } from '../quota.js';
import { matching, onSearch, searchBox } from '../searchable.js';

const fullName = (queue) => (queue.namespace ? `${queue.namespace}/${queue.name}` : queue.name);
const keyOf = ({ queue }) => `${queue.kind} ${fullName(queue)}`;
const textOf = ({ queue, locals }) => [fullName(queue), queue.parent, ...locals.map(fullName)].join(' ');
const many = 20; // A tree with more rows than this gets a filter, and the browser lays out only the rows in sight.

export function queues() {
  const [top, bottom, list] = [h('div'), h('div'), h('div', { role: 'list' })];
  const search = searchBox('Filter queues', 'queue, cohort or namespace');
  const toolbar = h('div', { class: 'toolbar' }, search);
  const tree = h('section', { class: 'card tree' }, h('div', { class: 'node titles' }, quotaLegend(), quotaTitles()), list, bottom);
  let all = [];
  let drawn = new Map();

  // Only the rows that have changed are made again, since making a thousand would stall the page at each answer.
  function draw() {
    const [before, elements] = [drawn, new Map([...list.children].map((element) => [element.dataset.key, element]))];
    const rows = matching(all, search, textOf);
    drawn = new Map(rows.map((row) => [keyOf(row), JSON.stringify(row)]));
    update(list, rows.map((row) => (before.get(keyOf(row)) === drawn.get(keyOf(row)) ? elements.get(keyOf(row)) : node(row))));
    update(bottom, rows.length === 0 && (all.length > 0 ? empty('No queue matches', 'Change the filter to see the others.')
      : empty('No queues yet', 'Jobs join a LocalQueue in their namespace, which leads to a ClusterQueue with quota.')));
  }
  onSearch(search, draw);

  function show(answer) {
    const items = answer.items ?? [];
    const locals = new Map(items.filter((queue) => queue.kind === 'ClusterQueue').map((queue) => [queue.name, []]));
    const nodes = [];
    for (const queue of items) ((queue.kind === 'LocalQueue' && locals.get(queue.parent)) || nodes).push(queue);
    all = nodes.map((queue) => ({ queue, locals: queue.kind === 'ClusterQueue' ? locals.get(queue.name) : [] }));
    const total = (field) => number(items.reduce((sum, queue) => sum + (queue.depth === 0 ? queue[field] : 0), 0));

    update(top, heading('Queues', items.length > 0 && `${count(locals.size, 'ClusterQueue')} · ${total('running')} running · ${total('waiting')} waiting`), unanswered(answer));
    toolbar.hidden = all.length <= many && !search.value;
    tree.firstChild.hidden = all.length === 0;
    tree.classList.toggle('long', all.length > many);
    draw();
  }
  return { title: 'Queues', source: 'queues', element: h('div', {}, top, toolbar, tree), show };
}

function node({ queue, locals }) {
  const name = { Cohort: queue.name, ClusterQueue: queueLink(queue.name), LocalQueue: localLink(queue) }[queue.kind];
  // A row that is out of sight counts with this height, which follows views.css so that Back finds its place.
  const style = { containIntrinsicBlockSize: `auto ${24 + Math.max(39, 24 * (queue.quotas?.length ?? 0) + 21.4 * locals.length)}px` };
  return h('div', { style, class: `node ${queue.kind}`, role: 'listitem', 'aria-level': queue.depth + 1, 'data-key': keyOf({ queue }) },
    h('div', { class: 'branch' },
      Array.from({ length: queue.depth }, () => h('i')),
      h('div', {},
        h('h2', {}, name, queue.kind !== 'ClusterQueue' && badge(queue.kind), queue.inactive && badge('Inactive', 'warn')),
        h('p', { class: 'muted' }, `${number(queue.running)} running · ${number(queue.waiting)} waiting`),
        queue.inactive && h('p', { class: 'muted' }, queue.inactive))),
    h('div', { class: 'quotas' }, quotaBars(queue.quotas), locals.map((local) => h('p', { class: 'local', 'data-key': fullName(local) },
      localLink(local),
      muted(` ${number(local.running)} running · ${number(local.waiting)} waiting`),
      local.quotas?.map(({ flavor, resource, used }) => ` · ${requests({ [resource]: used })} of ${flavor}`)))));
}

function localLink(queue) {
  const href = withQuery(queue.depth > 0 ? address('queues', queue.parent) : '/jobs', { localQueue: fullName(queue) });
  return h('a', { href, title: queue.inactive ?? 'The jobs of this LocalQueue' }, fullName(queue), queue.inactive && queue.depth > 0 && ' (inactive)');
}
