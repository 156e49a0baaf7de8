// The tree of cohorts and queues, with their quota.

import { h, update } from '../dom.js';
import { count, number, requests } from '../format.js';
import { address, badge, empty, heading, muted, queueLink, unanswered, withQuery } from '../parts.js';
import { quotaBars, quotaLegend, quotaTitles } from '../quota.js';

const fullName = (queue) => (queue.namespace ? `${queue.namespace}/${queue.name}` : queue.name);

export function queues() {
  const element = h('div');
  const show = (answer) => {
    const items = answer.items ?? [];
    const locals = new Map(items.filter((queue) => queue.kind === 'ClusterQueue').map((queue) => [queue.name, []]));
    const nodes = [];
    for (const queue of items) ((queue.kind === 'LocalQueue' && locals.get(queue.parent)) || nodes).push(queue);
    const total = (field) => number(items.reduce((sum, queue) => sum + (queue.depth === 0 ? queue[field] : 0), 0));

    update(element,
      heading('Queues', items.length > 0 && `${count(locals.size, 'ClusterQueue')} · ${total('running')} running · ${total('waiting')} waiting`),
      unanswered(answer),
      items.length === 0 ? empty('No queues yet', 'Jobs join a LocalQueue in their namespace, which leads to a ClusterQueue with quota.')
        : h('section', { class: 'card tree', 'data-key': 'tree' },
          h('div', { class: 'node titles' }, quotaLegend(), quotaTitles()),
          h('div', { role: 'list' }, nodes.map((queue) => node(queue, queue.kind === 'ClusterQueue' ? locals.get(queue.name) : [])))));
  };
  return { title: 'Queues', source: 'queues', element, show };
}

function node(queue, locals) {
  const name = { Cohort: queue.name, ClusterQueue: queueLink(queue.name), LocalQueue: localLink(queue) }[queue.kind];
  return h('div', { class: `node ${queue.kind}`, role: 'listitem', 'aria-level': queue.depth + 1, 'data-key': `${queue.kind} ${fullName(queue)}` },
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
