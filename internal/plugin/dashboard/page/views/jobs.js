// The jobs of one ClusterQueue, or of all. The filters live in the address.

import { budgetCard } from '../budgets.js';
import { h, update } from '../dom.js';
import { clock, localTimes, number, requests, since, until } from '../format.js';
import { WindowedList } from '../list.js';
import { address, card, empty, heading, hasQuota, jobLink, jobName, muted, notice, stateBadge, stateWords, twoLines, unanswered, userName } from '../parts.js';
import { quotaBars, quotaLegend, quotaTitles } from '../quota.js';
import { searchBox, wordsOf } from '../searchable.js';
import { timeline } from '../timeline.js';

const groups = {
  all: () => true,
  running: hasQuota,
  waiting: (job) => !hasQuota(job),
  stuck: (job) => job.state === 'Never' || job.state === 'Blocked',
};

const localQueueOf = (job) => `${job.job.namespace}/${job.localQueue ?? ''}`;
const exactFilters = { localQueue: localQueueOf, worker: (job) => job.worker, user: (job) => job.user ?? '' };
const textOf = (job) => (job.text ??=
  [`${job.job.kind}/${jobName(job)}`, localQueueOf(job), job.clusterQueue, job.state, stateWords(job), job.reason, job.user, localTimes(job.cause), job.worker, job.flavors].join(' ').toLowerCase());

export function jobs(queue) {
  const query = new URLSearchParams(location.search);
  const search = searchBox('Filter jobs', 'name, user, queue or cause');
  const [top, choices, bottom] = [h('div'), h('div', { class: 'choices' }), h('div')];
  const list = new WindowedList({
    label: 'Jobs',
    titles: ['#', 'Job', 'State', 'User', 'Requests', 'Cause', 'Time', 'Estimate'],
    key: (job) => job.workloadUID,
    cells: (job) => cells(job, queue),
  });
  let all = [];

  function filter(startOver) {
    const words = wordsOf(query.get('q'));
    const exact = Object.keys(exactFilters).filter((name) => query.has(name));
    const found = all.filter((job) => exact.every((name) => exactFilters[name](job) === query.get(name)) && words.every((word) => textOf(job).includes(word)));
    const group = Object.hasOwn(groups, query.get('state')) ? query.get('state') : 'all';
    const rows = found.filter(groups[group]);

    update(choices,
      exact.map((name) => h('button', { class: 'chip', name, value: '', 'data-key': name, 'aria-label': `Stop filtering by ${name}` }, `${query.get(name) || `No ${name}`} ×`)),
      h('div', { class: 'segments', role: 'group', 'aria-label': 'State', 'data-key': 'state' }, Object.entries(groups).map(([name, test]) =>
        h('button', { name: 'state', value: name === 'all' ? '' : name, 'aria-pressed': String(name === group) }, name, muted(number(found.filter(test).length))))));
    list.element.hidden = rows.length === 0;
    list.show(rows, startOver);
    const sought = words.length === 1 && words[0].split('/').pop(); // It may be written as TYPE/NAME.
    update(bottom, rows.length === 0 && (all.length > 0 ? empty('No job matches', 'Change the filter to see the others.')
      : empty('No jobs run or wait', 'A job joins a queue with the label kueue.x-k8s.io/queue-name.')),
      sought && h('p', { class: 'footnote' }, h('a', { href: address('find', sought) }, `Look for a job named ${sought} that is in no queue`)));
  }

  function choose(name, value) {
    if (value) query.set(name, value);
    else query.delete(name);
    filter(true);
    history.replaceState(null, '', location.pathname + (query.size ? `?${query}` : ''));
  }
  search.addEventListener('input', () => choose('q', search.value));
  choices.addEventListener('click', (event) => {
    const button = event.target.closest('button');
    if (button) choose(button.name, button.value);
  });

  function show(answer) {
    all = answer.items ?? [];
    const { quotas, inactive, parent } = answer.queue ?? {};
    update(top,
      heading(queue ?? 'Jobs', [
        queue ? `ClusterQueue${parent ? ` in cohort ${parent}` : ''}` : 'All that run or wait',
        answer.namespace && `only the jobs of namespace ${answer.namespace} are shown`,
      ].filter(Boolean).join(' · ')),
      unanswered(answer),
      inactive && notice(h('strong', {}, 'This queue admits nothing. '), localTimes(inactive)),
      answer.omitted > 0 && notice(`Only the first ${number(all.length)} jobs are listed and filtered, and ${number(answer.omitted)} are left out.`),
      quotas && card('Quota', quotaLegend(), quotaTitles(), quotaBars(quotas)),
      answer.budgets && budgetCard(answer.budgets),
      queue && (all.length > 0 || answer.reservations || answer.overrides) && card('Timeline', timeline(all, answer)));
    filter(false);
  }

  const element = h('div', {}, top, h('section', { class: 'card listing jobs' }, h('div', { class: 'toolbar' }, search, choices), list.element, bottom));
  return { title: queue ?? 'Jobs', source: queue ? address('queues', queue).slice(1) : 'jobs', element, show, list };
}

function cells(job, queue) {
  const running = hasQuota(job);
  const [began, verb, time] = running ? [job.start, job.stopsAt ? 'stops' : 'ends', job.stopsAt ?? job.end] : [job.queuedAt, job.roughEstimate ? 'roughly' : 'starts', job.estimatedStart];
  return [
    h('div', { class: 'muted' }, job.position && number(job.position)),
    twoLines(jobLink(job), [localQueueOf(job), job.job.kind, !queue && job.clusterQueue].filter(Boolean).join(' · ')),
    twoLines(stateBadge(job), job.reason),
    h('div', { class: 'user', title: job.user }, h('div', {}, userName(job))),
    twoLines(requests(job.requests), [job.flavors?.join(', '), job.worker && `on ${job.worker}`, job.priority && `priority ${job.priority}`].filter(Boolean).join(' · ')),
    h('div', { class: 'cause', title: localTimes(job.cause) }, localTimes(job.cause)),
    twoLines(began && since(began), began && (running ? 'running' : 'waiting')),
    time ? twoLines(`${verb} ${until(time)}`, clock(time)) : h('div', { class: 'muted' }, { Running: 'no time limit', Never: 'never' }[job.state] ?? 'unknown'),
  ];
}
