// The jobs of one name, with or without a Workload.

import { h, update } from '../dom.js';
import { count, localTimes } from '../format.js';
import { address, empty, heading, jobLink, jobName, stateBadge, table, withQuery } from '../parts.js';

const row = (why) =>
  [null, why.job.namespace, why.workload ? jobLink(why) : jobName(why), stateBadge(why), why.job.kind,
    [localTimes(why.cause), why.notes?.map((note) => h('p', { class: 'footnote' }, localTimes(note)))], localTimes(why.nextStep)];

export function find(name) {
  const element = h('div');
  const show = ({ items, omitted, unread }) => update(element, heading(`Jobs named ${name}`),
    h('section', { class: 'card' },
      items.length === 0 ? empty('No job has that name', ['It may be in ', h('a', { href: withQuery('/history', { q: name }) }, 'the history'), '.'])
        : table(['Namespace', 'Job', 'State', 'Kind', 'Cause', 'Next step'], items.map(row)),
      omitted > 0 && h('p', { class: 'footnote' }, `And ${count(omitted, 'other')}.`),
      unread && h('p', { class: 'footnote' }, `Not searched, since you may not list them: ${unread.join(', ')}. For those, run kubectl sluice why TYPE/NAME.`)));
  return { title: name, source: address('find', name).slice(1), element, show, interval: 10000 };
}
