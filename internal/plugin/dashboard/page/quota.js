// Quota as bars. A bar is as long as the nominal quota, or as what is used if that is more.

import { h, percent } from './dom.js';
import { amount, parse } from './format.js';
import { badge, legend, muted } from './parts.js';

export const quotaLegend = () => legend({ used: 'Used', borrowed: 'Borrowed', free: 'Free', lent: 'Lent or kept' });

export const quotaTitles = () => h('div', { class: 'quota titles', 'aria-hidden': true },
  ['Flavor', 'Resource', '', 'Used', 'Borrowed', 'Free'].map((title) => h('span', {}, title)));

export const quotaBars = (quotas = []) => quotas.map((quota, i) => bar(quota, quota.flavor !== quotas[i - 1]?.flavor));

function bar(quota, firstOfFlavor) {
  // In thousandths, so that differences are exact.
  const [used, nominal, borrowed, free] = [quota.used, quota.nominal, quota.borrowed, quota.free].map((quantity) => Math.round(1000 * parse(quantity)));
  const unused = Math.max(0, nominal - used);
  const known = quota.free !== undefined;
  const own = Math.min(free, unused);
  const parts = { used: used - borrowed, borrowed, free: own, lent: known ? unused - own : 0 };
  const say = (value) => amount(quota.resource, value / 1000);
  const label = `${quota.resource} of ${quota.flavor}: ${say(used)} used, ${say(borrowed)} borrowed${known ? `, ${say(free)} free` : ''}`;

  return h('div', { class: 'quota', 'data-key': `${quota.flavor} ${quota.resource}` },
    h('span', { title: quota.flavor }, firstOfFlavor && quota.flavor),
    h('span', { class: 'muted', title: quota.resource }, quota.resource),
    h('span', { class: 'bar', role: 'img', 'aria-label': label, title: label },
      Object.entries(parts).map(([kind, value]) => value > 0 && h('i', { class: kind, style: { width: percent(value / Math.max(nominal, used)) } }))),
    h('span', {}, say(used), quota.nominal !== undefined && muted(` of ${say(nominal)}`)),
    h('span', {}, borrowed > 0 ? h('b', { class: 'borrowing' }, say(borrowed)) : muted('–')),
    h('span', {}, quota.onHold ? badge('On hold', 'warn') : known ? say(own) : muted('–'), free > own && muted(` + ${say(free - own)} to borrow`)));
}
