// Resource-hours for each team, which is a LocalQueue.

import { chart, seriesLegend, seriesOf, sum } from '../chart.js';
import { h, update } from '../dom.js';
import { byScarcity, hours, inBytes } from '../format.js';
import { card, empty, heading, muted, notice, table, withQuery } from '../parts.js';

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
  const query = new URLSearchParams(location.search);
  const field = (name, label) => h('label', {}, label, h('input', { type: 'month', name, value: query.get(name), placeholder: '2026-01' }));
  // The toolbar is made once, so that an answer does not interrupt somebody who is picking a month.
  const toolbar = h('div', { class: 'toolbar' },
    h('div', { class: 'segments', role: 'group', 'aria-label': 'Period' }, Object.entries(periods()).map(([name, href]) =>
      h('a', { href, 'aria-current': href === location.pathname + location.search && 'true' }, name))),
    h('form', { class: 'choices' }, field('from', 'From '), field('to', 'To '), h('button', { class: 'chip' }, 'Show')));
  const [top, bottom] = [h('div'), h('div')];
  function show(answer) {
    const { items, totals, incomplete, daysUnread } = answer;
    update(top, heading('Usage', `Resource-hours of quota used${period(answer)}. Months and days are in UTC.`),
      incomplete && notice(`Some usage of ${incomplete.join(' and ')} has no known day, and is left out.`),
      daysUnread && notice(h('strong', {}, 'The days could not be read. '), daysUnread));
    update(bottom, items.length === 0 ? h('section', { class: 'card' }, empty('Nothing was used', 'Usage is added up about once a minute while jobs run.'))
      : [Object.keys(totals).sort(byScarcity).slice(0, mostCharts).map((resource) => charts(answer, resource)), card('Sums', sums(items, totals))]);
  }
  return { title: 'Usage', source: `usage${location.search}`, element: h('div', {}, top, toolbar, bottom), show, interval: 20000 };
}

const period = ({ from, to }) => (from && from === to ? ` in ${from}` : `${from ? ` from ${from}` : ''}${to ? ` up to ${to}` : ''}`);
const unit = (resource) => `${resource} ${inBytes(resource) ? 'GiB-hours' : 'hours'}`;
const byNamespace = (items) => [...Map.groupBy(items, (item) => item.namespace)];
const [mostCharts, mostMonths] = [2, 12];
const monthName = new Intl.DateTimeFormat('en', { month: 'short', timeZone: 'UTC' });

// charts has the months up to the last with usage if there are several, and the days of that last month.
function charts({ items, lastMonth, days = [] }, resource) {
  const [year, month] = lastMonth.split('-').map(Number);
  const [byMonth, byDay] = [Map.groupBy(items, (item) => item.month), Map.groupBy(days, (item) => item.day)];
  const [firstMonth] = [...byMonth.keys()].sort();
  const months = Array.from({ length: mostMonths }, (_, i) => {
    const date = new Date(Date.UTC(year, month - mostMonths + i));
    const name = date.toISOString().slice(0, 7);
    return { name, label: monthName.format(date), items: byMonth.get(name) ?? [], href: withQuery('/usage', { from: name, to: name }) };
  }).filter(({ name }) => name >= firstMonth);
  const dates = Array.from({ length: new Date(Date.UTC(year, month, 0)).getUTCDate() }, (_, i) => {
    const name = `${lastMonth}-${String(i + 1).padStart(2, '0')}`;
    return { name, label: i === 0 || i % 5 === 4 ? i + 1 : '', items: byDay.get(name) ?? [] };
  });
  const names = seriesOf(items, resource);
  const undated = sum(byDay.get(undefined) ?? [], resource);
  return card(unit(resource), seriesLegend(names),
    h('div', { class: 'pair' },
      months.length > 1 && chart(`By month, ${months[0].name} to ${lastMonth}`, months, resource, names),
      dates.some((date) => sum(date.items, resource) > 0) && chart(`By day in ${lastMonth}`, dates, resource, names)),
    undated > 0 && h('p', { class: 'footnote' }, `${hours(undated)} hours of ${lastMonth} have no known day.`));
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
