// What each user runs and has waiting in each ClusterQueue, against its caps.

import { byShareLeft } from '../budgets.js';
import { h, percent, update } from '../dom.js';
import { amount, byScarcity, count, hours, number, parse, shortName } from '../format.js';
import { WindowedList } from '../list.js';
import { address, empty, heading, muted, notice, twoLines, userName, withQuery } from '../parts.js';
import { searchable, searchBox } from '../searchable.js';

// meter shows an amount, and if it has a cap, how much of that it takes.
function meter(value, cap, say, unit = '') {
  if (cap === undefined) return h('div', { class: 'meter' }, say(value), unit);
  return h('div', { class: 'meter' }, say(value), muted(` of ${say(cap)}`), unit,
    h('span', { class: 'bar' }, value > 0 && h('i', { class: value >= cap ? 'full' : 'used', style: { width: percent(value / cap) } })));
}

// The resources that have a cap come first, since the cell may be too narrow for all.
function resources(used, caps = {}) {
  const names = Object.keys({ ...used, ...caps }).sort((a, b) => (b in caps) - (a in caps) || byScarcity(a, b));
  return names.map((name) => meter(parse(used[name]), caps[name] && parse(caps[name]), (value) => amount(name, value), ` ${shortName(name)}`));
}

function cells(row) {
  const jobs = withQuery(row.clusterQueue ? address('queues', row.clusterQueue) : '/jobs', { user: row.user });
  const [budget] = row.budgets?.toSorted(byShareLeft) ?? [];
  return [
    twoLines(h('a', { href: jobs, title: row.user }, userName(row) || 'No user'), row.clusterQueue ? `in ${row.clusterQueue}` : 'in no ClusterQueue'),
    h('div', {}, meter(row.running, row.caps?.maxRunning, number)),
    h('div', {}, meter(row.waiting, row.caps?.maxWaiting, number)),
    twoLines(row.held > 0 ? number(row.held) : muted('–')),
    h('div', { class: 'meters' }, resources(row.used, row.caps?.maxResources)),
    budget ? twoLines([hours(budget.left), muted(` of ${hours(budget.hours)}`)], `${shortName(budget.resource)} hours this ${budget.period.toLowerCase()}`) : twoLines(muted('–')),
  ];
}

export function users() {
  const top = h('div');
  const list = new WindowedList({
    label: 'Users', titles: ['User', 'Running', 'Waiting', 'Held', 'In use', 'Budget left'], key: (row) => `${row.clusterQueue}/${row.user}`, cells,
  });
  const card = searchable({
    kind: 'users', search: searchBox('Filter users', 'user or queue'), list, textOf: (row) => `${row.user || 'No user'} ${row.clusterQueue}`,
    nothing: () => empty('No such user has a job that runs or waits', 'The history has the jobs that have ended.'),
  });
  function show({ items, namespace, omitted, unanswered }) {
    update(top,
      heading('Users', 'Their jobs in each ClusterQueue, against its caps', namespace && ` · only the jobs of namespace ${namespace} are counted here, but a cap counts all`),
      unanswered && notice(h('strong', {}, 'Caps and budgets are missing. '), unanswered),
      omitted > 0 && notice(`These sums leave out ${count(omitted, 'job')}.`));
    card.show(items);
  }
  return { title: 'Users', source: 'users', element: h('div', {}, top, card.element), show, list, interval: 5000 };
}
