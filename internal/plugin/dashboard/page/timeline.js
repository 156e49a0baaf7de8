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

export function timeline(jobs) {
  const running = jobs.filter(holdsQuota);
  const waiting = jobs.filter((job) => !holdsQuota(job));
  const ending = first(running, (job) => job.end);
  const next = first(waiting.filter((job) => job.estimatedStart), (job) => job.estimatedStart);

  const now = Date.now();
  const times = [...ending.map((job) => job.end), ...next.flatMap((job) => [job.estimatedStart, job.estimatedEnd])].filter(Boolean).map(moment);
  const ahead = 1.08 * (times.length ? Math.max(5 * minute, Math.max(...times) - now) : 60 * minute);
  const from = now - ahead / 8;
  const place = (time) => Math.min(1, Math.max(0, (time - from) / (now + ahead - from)));

  const lane = (job, kind, start, end, text) => h('div', { class: 'lane', 'data-key': job.workloadUID },
    jobLink(job),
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
  ].filter(Boolean);
  return [
    legend({ runs: 'Holds quota', planned: 'Estimated run' }),
    h('div', { class: 'timeline' },
      h('div', { class: 'axis', 'aria-hidden': true }, tick(now, 'now', 'now'), ticks.map((time) => tick(time, clock(time)))),
      ending.map((job) => lane(job, 'runs', job.start ? moment(job.start) : now, job.end, job.end ? `ends ${until(job.end)}` : job.state === 'Running' ? 'no time limit' : job.state.toLowerCase())),
      next.map((job) => lane(job, 'planned', moment(job.estimatedStart), job.estimatedEnd, `starts ${until(job.estimatedStart)}`))),
    rest.length > 0 && h('p', { class: 'footnote' }, `Not drawn: ${rest.join(', and ')}.`),
  ];
}
