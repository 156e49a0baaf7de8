// What runs until when, and what starts next.

import { h, percent } from './dom.js';
import { clock, number, until } from './format.js';
import { holdsQuota, jobLink, legend, muted } from './parts.js';

const most = 5;
const minute = 60e3;
const steps = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440].map((minutes) => minutes * minute);
const moment = (time) => (time ? Date.parse(time) : Infinity);

// first returns the jobs with the earliest times, in one pass. Ties keep the order of the list.
function first(jobs, timeOf) {
  const best = [];
  for (const job of jobs) {
    const time = moment(timeOf(job));
    if (best.length === most && time >= best.at(-1).time) continue;
    best.splice(best.findLastIndex((other) => other.time <= time) + 1, 0, { job, time });
    best.length = Math.min(best.length, most);
  }
  return best.map(({ job }) => job);
}

// calendar returns the reservations and overrides that begin first, and how many more there are.
function calendar({ reservations = [], overrides = [] }) {
  const all = [
    ...reservations.map((entry) => ({ ...entry, kind: 'reserved', about: `nodes ${entry.nodeSelector || '(all)'}` })),
    ...overrides.map((entry) => ({ ...entry, kind: 'overridden', about: `${entry.nominalQuota} ${entry.resource} of ${entry.flavor}` })),
  ];
  return [first(all, (entry) => entry.from), Math.max(0, all.length - most)];
}

export function timeline(jobs, answer) {
  const [entries, moreEntries] = calendar(answer);
  const mixed = jobs.some((job) => job.job.namespace !== jobs[0].job.namespace);
  const running = jobs.filter(holdsQuota);
  const waiting = jobs.filter((job) => !holdsQuota(job));
  const ending = first(running, (job) => job.end);
  const next = first(waiting.filter((job) => job.estimatedStart), (job) => job.estimatedStart);

  const now = Date.now();
  const times = [...ending.map((job) => job.end), ...next.flatMap((job) => [job.estimatedStart, job.estimatedEnd])].filter(Boolean).map(moment);
  if (times.length === 0) times.push(...entries.map((entry) => moment(entry.until)));
  const ahead = 1.08 * (times.length ? Math.max(5 * minute, Math.max(...times) - now) : 60 * minute);
  const from = now - ahead / 8;
  const place = (time) => Math.min(1, Math.max(0, (time - from) / (now + ahead - from)));

  const lane = (key, label, kind, start, end, text) => h('div', { class: 'lane', 'data-key': key },
    label,
    h('span', { class: 'track' }, h('i', {
      class: `${kind} ${end ? '' : 'endless'}`,
      title: `${clock(start)} to ${end ? clock(end) : 'an unknown time'}`,
      style: { left: percent(place(start)), width: percent(place(moment(end)) - place(start)) },
    })),
    muted(text));

  const step = steps.find((size) => ahead / size <= 6) ?? Math.ceil(ahead / 6 / steps.at(-1)) * steps.at(-1);
  const zone = new Date().getTimezoneOffset() * minute;
  const ticks = [];
  for (let time = Math.ceil((now + ahead / 12 - zone) / step) * step + zone; time < now + 0.96 * ahead; time += step) ticks.push(time);
  const tick = (time, text, kind) => h('span', { class: kind, style: { left: percent(place(time)) } }, text);

  const rest = [
    running.length > ending.length && `${number(running.length - ending.length)} more running`,
    waiting.length > next.length && `${number(waiting.length - next.length)} ${next.length ? 'more waiting' : 'waiting, with no known start'}`,
    moreEntries > 0 && `${number(moreEntries)} later reservations or overrides`,
  ].filter(Boolean);
  return [
    legend({ runs: 'Holds quota', planned: 'Estimated run', ...(entries.length > 0 && { reserved: 'Reserved nodes', overridden: 'Quota override' }) }),
    h('div', { class: 'timeline' },
      h('div', { class: 'axis', 'aria-hidden': true }, tick(now, 'now', 'now'), ticks.map((time) => tick(time, clock(time)))),
      ending.map((job) => lane(job.workloadUID, jobLink(job, mixed), 'runs', job.start ? moment(job.start) : now, job.end, job.end ? `ends ${until(job.end)}` : job.state === 'Running' ? 'no time limit' : job.state.toLowerCase())),
      next.map((job) => lane(job.workloadUID, jobLink(job, mixed), 'planned', moment(job.estimatedStart), job.estimatedEnd, `starts ${until(job.estimatedStart)}`)),
      entries.map((entry) => lane(null, h('span', { class: 'entry', title: `${entry.name}: ${entry.about}` }, entry.name, muted(` ${entry.about}`)),
        entry.kind, moment(entry.from), entry.until, moment(entry.from) > now ? `begins ${until(entry.from)}` : `ends ${until(entry.until)}`))),
    rest.length > 0 && h('p', { class: 'footnote' }, `Not drawn: ${rest.join(', and ')}.`),
  ];
}
