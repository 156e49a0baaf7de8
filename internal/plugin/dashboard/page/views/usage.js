// Resource-hours for each team, which is a LocalQueue.

import { h, percent, update } from '../dom.js';
import { byScarcity, inBytes, number } from '../format.js';
import { empty, heading, muted, table, withQuery } from '../parts.js';

function periods() {
  const now = new Date();
  const month = (back) => new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back)).toISOString().slice(0, 7);
  return {
    'All time': '/usage',
    'This month': withQuery('/usage', { from: month(0), to: month(0) }),
    'Last month': withQuery('/usage', { from: month(1), to: month(1) }),
    'Last 12 months': withQuery('/usage', { from: month(11), to: month(0) }),
  };
}

export function usage() {
  const element = h('div');
  const show = ({ from, to, items }) => update(element,
    heading('Usage', `Resource-hours of quota held${from ? `, from ${from}` : ''}${to ? ` to ${to}` : ''}. Months are in UTC.`),
    h('section', { class: 'card' },
      h('div', { class: 'toolbar' }, h('div', { class: 'segments', role: 'group', 'aria-label': 'Period' }, Object.entries(periods()).map(([name, href]) =>
        h('a', { href, 'aria-current': href === location.pathname + location.search && 'true' }, name)))),
      items.length === 0 ? empty('Nothing was used', 'Usage is added up about once a minute while jobs run.') : hours(items)));
  return { title: 'Usage', source: `usage${location.search}`, element, show };
}

function hours(items) {
  const resources = [...new Set(items.flatMap((item) => Object.keys(item.resourceHours)))].sort(byScarcity);
  const totals = resources.map((name) => items.reduce((sum, item) => sum + (item.resourceHours[name] ?? 0), 0));
  const share = (value, total) => h('span', { class: 'share', title: `${percent(value / total)} of the total` },
    number(value), h('span', { class: 'bar' }, h('i', { class: 'used', style: { width: percent(value / total) } })));

  return table(['Namespace', 'LocalQueue', 'Flavor', ...resources.map((name) => `>${name} ${inBytes(name) ? 'GiB-hours' : 'hours'}`)], [
    ...items.map((item) => [
      `${item.namespace}/${item.localQueue}/${item.flavor}`, h('strong', {}, item.namespace), item.localQueue, item.flavor,
      ...resources.map((name, i) => (name in item.resourceHours ? share(item.resourceHours[name], totals[i]) : h('span', { class: 'share' }, muted('–'), h('span')))),
    ]),
    ['total', muted('Total'), '', '', ...totals.map((total) => h('strong', { class: 'share' }, number(total), h('span')))],
  ]);
}
