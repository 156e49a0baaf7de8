// Resource-hours for each team, which is a LocalQueue.

import { h, percent, update } from '../dom.js';
import { byScarcity, hours, inBytes } from '../format.js';
import { empty, heading, legend, muted, table, withQuery } from '../parts.js';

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
  const query = new URLSearchParams(location.search);
  const field = (name, label) => h('label', {}, label, h('input', { type: 'month', name, value: query.get(name), placeholder: '2026-01' }));
  const picker = h('form', { class: 'choices' }, field('from', 'From '), field('to', 'To '), h('button', { class: 'chip' }, 'Show'));
  const show = ({ from, to, items, totals }) => update(element,
    heading('Usage', `Resource-hours of quota held${from ? `, from ${from}` : ''}${to ? ` to ${to}` : ''}. Months are in UTC.`),
    h('section', { class: 'card' },
      h('div', { class: 'toolbar' }, h('div', { class: 'segments', role: 'group', 'aria-label': 'Period' }, Object.entries(periods()).map(([name, href]) =>
        h('a', { href, 'aria-current': href === location.pathname + location.search && 'true' }, name))), picker),
      items.length === 0 ? empty('Nothing was used', 'Usage is added up about once a minute while jobs run.') : [charts(items, totals), sums(items, totals)]));
  return { title: 'Usage', source: `usage${location.search}`, element, show, interval: 10000 };
}

const unit = (resource) => `${resource} ${inBytes(resource) ? 'GiB-hours' : 'hours'}`;
const sum = (items, resource) => items.reduce((total, item) => total + (item.resourceHours[resource] ?? 0), 0);
const byNamespace = (items) => [...Map.groupBy(items, (item) => item.namespace)];
const [mostCharts, mostColours, mostMonths] = [2, 4, 12];

// charts has a column for each month up to the last with usage, stacked by the namespaces that used most.
function charts(items, totals) {
  const byMonth = Map.groupBy(items, (item) => item.month);
  const known = [...byMonth.keys()].sort();
  const [year, last] = known.at(-1).split('-').map(Number);
  const months = Array.from({ length: mostMonths }, (_, i) => new Date(Date.UTC(year, last - mostMonths + i)).toISOString().slice(0, 7)).filter((month) => month >= known[0]);
  return h('div', { class: 'pair' }, Object.keys(totals).sort(byScarcity).slice(0, mostCharts).map((resource) => {
    const ranked = byNamespace(items).map(([name, own]) => [name, sum(own, resource)]).sort((a, b) => b[1] - a[1]).map(([name]) => name);
    const names = ranked.length > mostColours ? [...ranked.slice(0, mostColours), 'All others'] : ranked;
    const seriesOf = (item) => (names.includes(item.namespace) ? item.namespace : 'All others');
    const highest = Math.max(...months.map((month) => sum(byMonth.get(month) ?? [], resource)));
    return h('div', {}, h('h2', {}, unit(resource)), legend(Object.fromEntries(names.map((name, i) => [`series-${i}`, name]))),
      h('div', { class: 'chart' }, months.map((month) => {
        const own = byMonth.get(month) ?? [];
        return h('a', { href: withQuery('/usage', { from: month, to: month }) }, h('span', {}, hours(sum(own, resource))), names.map((name, i) => {
          const value = sum(own.filter((item) => seriesOf(item) === name), resource);
          return h('i', { class: `series-${i}`, title: `${name}: ${hours(value)}`, style: { height: percent(0.75 * value / highest) } });
        }), muted(month));
      })));
  }));
}

function sums(items, totals) {
  const resources = Object.keys(totals).sort(byScarcity);
  const cells = (some, tag) => resources.map((name) => (sum(some, name) > 0 ? h(tag, {}, hours(sum(some, name))) : muted('–')));
  return table(['Namespace', 'LocalQueue', 'Flavor', ...resources.map((name) => `>${unit(name)}`)], [
    ...byNamespace(items).flatMap(([namespace, own]) => {
      const rows = [...Map.groupBy(own, (item) => `${namespace}/${item.localQueue}/${item.flavor}`)]
        .map(([key, some]) => [key, namespace, some[0].localQueue, some[0].flavor, ...cells(some, 'span')]);
      return rows.length > 1 ? [...rows, [`${namespace}/`, h('strong', {}, namespace), muted('Subtotal'), '', ...cells(own, 'strong')]] : rows;
    }),
    ['total', h('strong', {}, 'Total'), '', '', ...cells(items, 'strong')],
  ]);
}
