// The jobs that have ended in the last week, the latest first.

import { h, update } from '../dom.js';
import { byScarcity, clock, duration, hours, number } from '../format.js';
import { WindowedList } from '../list.js';
import { badge, empty, heading, jobLink, jobName, notice, userName } from '../parts.js';

const tones = { Succeeded: 'good', Failed: 'bad', TimedOut: 'warn' };
const textOf = (job) => [jobName(job), `${job.job.namespace}/${job.localQueue}`, job.user, job.outcome].join(' ').toLowerCase();

function cells(job) {
  const [resource] = Object.keys(job.resourceHours ?? {}).sort(byScarcity);
  return [
    [h('div', {}, jobLink(job)), h('small', {}, `${job.job.namespace}/${job.localQueue} · ${job.job.kind}`)],
    badge(job.outcome, tones[job.outcome]), h('div', { title: job.user }, userName(job)), clock(job.end), duration(1000 * job.waitSeconds), duration(1000 * job.runSeconds),
    resource && `${hours(job.resourceHours[resource])} ${resource.split('/').pop()}`,
  ].map((content) => h('div', {}, content));
}

export function ended() {
  const search = h('input', { type: 'search', 'aria-label': 'Filter jobs', placeholder: 'Filter by name, user, queue or outcome  ( / )', value: new URLSearchParams(location.search).get('q') });
  const list = new WindowedList({
    label: 'Ended jobs', titles: ['Job', 'Outcome', 'User', 'Ended', 'Waited', 'Ran', 'Hours'], key: (job) => `${job.job.namespace}/${job.workload} ${job.end}`, cells,
  });
  const [top, bottom] = [h('div'), h('div')];
  let all = [];
  function filter(startOver) {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const rows = all.filter((job) => words.every((word) => textOf(job).includes(word)));
    list.element.hidden = rows.length === 0;
    list.show(rows, startOver);
    update(bottom, rows.length === 0 && empty('No such job has ended in the last week', 'kubectl sluice history --since looks further back.'));
  }
  search.addEventListener('input', () => {
    filter(true);
    history.replaceState(null, '', `?${new URLSearchParams({ q: search.value })}`);
  });
  function show({ items, omitted }) {
    all = items.toReversed();
    update(top, heading('History', 'The jobs that have ended in the last week'), omitted > 0 && notice(`${number(omitted)} earlier ones are left out.`));
    filter(false);
  }
  const element = h('div', {}, top, h('section', { class: 'card jobs ended' }, h('div', { class: 'toolbar' }, search), list.element, bottom));
  return { title: 'History', source: 'history', element, show, list, interval: 10000 };
}
