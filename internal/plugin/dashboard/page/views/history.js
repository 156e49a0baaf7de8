// The jobs that have ended in the last week, the latest first.

import { h, update } from '../dom.js';
import { byScarcity, clock, duration, hours, number, shortName } from '../format.js';
import { WindowedList } from '../list.js';
import { empty, heading, jobLink, jobName, notice, outcomeBadge, outcomeWords, twoLines, userName } from '../parts.js';
import { searchable, searchBox } from '../searchable.js';

const textOf = (job) => [`${job.job.kind}/${jobName(job)}`, `${job.job.namespace}/${job.localQueue}`, job.clusterQueue, job.user, job.outcome, outcomeWords(job.outcome)].join(' ');

function cells(job) {
  const [resource] = Object.keys(job.resourceHours ?? {}).sort(byScarcity);
  return [
    twoLines(jobLink(job), `${job.job.namespace}/${job.localQueue} · ${job.job.kind}`),
    twoLines(outcomeBadge(job.outcome)),
    h('div', { title: job.user }, h('div', {}, userName(job))),
    twoLines(clock(job.end)),
    twoLines(duration(1000 * job.waitSeconds)),
    twoLines(duration(1000 * job.runSeconds), job.runs > 1 && `${job.runs} runs`),
    twoLines(resource && `${hours(job.resourceHours[resource])} ${shortName(resource)}`),
  ];
}

export function ended() {
  const top = h('div');
  const list = new WindowedList({
    label: 'Ended jobs', titles: ['Job', 'Outcome', 'User', 'Ended', 'Waited', 'Ran', 'Hours'], key: (job) => `${job.job.namespace}/${job.workload} ${job.end}`, cells,
  });
  const card = searchable({
    kind: 'ended', search: searchBox('Filter jobs', 'name, user, queue or outcome'), list, textOf,
    nothing: () => empty('No such job has ended in the last week', 'kubectl sluice history --since looks further back.'),
  });
  function show({ items, omitted }) {
    update(top, heading('History', 'The jobs that have ended in the last week'), omitted > 0 && notice(`${number(omitted)} earlier ones are left out.`));
    card.show(items.toReversed());
  }
  return { title: 'History', source: 'history', element: h('div', {}, top, card.element), show, list, interval: 10000 };
}
