// The worker clusters to which jobs are sent.

import { h, update } from '../dom.js';
import { count, localTimes } from '../format.js';
import { ago, badge, empty, heading, table, withQuery } from '../parts.js';

const connected = (worker) => worker.active?.status === 'True';

export function clusters() {
  const element = h('div');
  const show = (workers) => update(element,
    heading('Worker clusters', workers.length > 0 && `${workers.filter(connected).length} of ${workers.length} connected`),
    workers.length === 0 ? empty('No worker clusters', 'Jobs run in this cluster. A MultiKueueCluster adds another to send them to.')
      : h('section', { class: 'card' }, table(['Cluster', 'State', 'Details', '>Changed', '>Jobs'], workers.map((worker) => [
        worker.name,
        h('strong', {}, worker.name),
        connected(worker) ? badge('Connected', 'good') : worker.active ? badge(worker.active.reason, 'bad') : badge('Not tried yet'),
        localTimes(worker.active?.message),
        worker.active && ago(worker.active.lastTransitionTime),
        h('a', { href: withQuery('/jobs', { worker: worker.name }) }, count(worker.jobs, 'job')),
      ]))));
  return { title: 'Worker clusters', source: 'clusters', element, show };
}
