// Resource-hours over time, as columns that are stacked by namespace.

import { h, percent } from './dom.js';
import { hours } from './format.js';
import { legend, muted } from './parts.js';

const mostColours = 4;

export const sum = (items, resource) => items.reduce((total, item) => total + (item.resourceHours[resource] ?? 0), 0);

// seriesOf names the namespaces that used most of a resource, and then all others as one.
export function seriesOf(items, resource) {
  const ranked = [...Map.groupBy(items, (item) => item.namespace)].map(([name, own]) => [name, sum(own, resource)])
    .filter(([, total]) => total > 0).sort((a, b) => b[1] - a[1]).map(([name]) => name);
  return ranked.length > mostColours + 1 ? [...ranked.slice(0, mostColours), 'All others'] : ranked;
}

export const seriesLegend = (names) => legend(Object.fromEntries(names.map((name, i) => [`series-${i}`, name])));

// chart draws columns, each of them {name, label, items} and perhaps href. A column's figure is in its tooltip, and the axis has the highest.
export function chart(title, columns, resource, names) {
  const totals = columns.map(({ items }) => sum(items, resource));
  const highest = Math.max(...totals);
  const column = ({ name, label, items, href }, at) => {
    const parts = Map.groupBy(items, (item) => (names.includes(item.namespace) ? item.namespace : names.at(-1)));
    const text = `${name}: ${hours(totals[at])}`;
    return h(href ? 'a' : 'div', { href, role: !href && 'img', title: text, 'aria-label': text },
      h('div', {}, names.map((series, i) => {
        const value = sum(parts.get(series) ?? [], resource);
        return value > 0 && h('i', { class: `series-${i}`, title: `${text}, of which ${series}: ${hours(value)}`, style: { height: percent(value / highest) } });
      })),
      muted(label));
  };
  return h('figure', {}, h('figcaption', {}, title),
    h('div', { class: 'chart' },
      h('div', { class: 'scale', 'aria-hidden': true }, [highest, highest / 2, 0].map((value) => muted(hours(value)))),
      columns.map(column)));
}
