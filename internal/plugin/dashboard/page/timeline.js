// What runs until when, what starts next, and the reservations and overrides that they meet.

import { h, percent } from './dom.js';
import { amount, clock, number, parse, shortName, until } from './format.js';
import { hasQuota, jobLink, legend, muted, stateWords } from './parts.js';

const most = 5;
const minute = 60e3;
const steps = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440].map((minutes) => minutes * minute);
const kinds = { runs: 'Has quota', planned: 'Estimated run', rough: 'Rough estimate', reserved: 'Reserved nodes', overridden: 'Quota override' };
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

const endOf = (job) => job.stopsAt ?? job.end;

function aboutReservation({ nodeSelector, localQueues = [], others }) {
  const users = [...localQueues, ...(others ? [`${number(others)} in other namespaces`] : [])];
  const nodes = nodeSelector.replace(/[\w.-]+\//g, ''); // The labels' prefixes would take all the room.
  return `for ${users.join(', ') || 'maintenance'}, on ${nodes || 'all nodes'}`;
}

function aboutOverride({ nominalQuota, resource, flavor, inForce, from }) {
  const outranked = !inForce && moment(from) < Date.now() - minute; // The answer may be a little older than the page's clock.
  return `${amount(resource, parse(nominalQuota))} ${shortName(resource)} of ${flavor}${outranked ? ', outranked' : ''}`;
}

function endWords(job) {
  if (job.stopsAt) return `stops ${until(job.stopsAt)}`;
  if (job.end) return `ends ${until(job.end)}`;
  return job.state === 'Running' ? 'no time limit' : stateWords(job).toLowerCase();
}

// calendar returns the reservations and overrides that begin first, and how many more there are.
function calendar({ reservations = [], overrides = [] }) {
  const all = [
    ...reservations.map((entry) => ({ ...entry, kind: 'reserved', about: aboutReservation(entry) })),
    ...overrides.map((entry) => ({ ...entry, kind: 'overridden', about: aboutOverride(entry) })),
  ];
  return [first(all, (entry) => entry.from), Math.max(0, all.length - most)];
}

export function timeline(jobs, answer) {
  const [entries, moreEntries] = calendar(answer);
  const mixed = jobs.some((job) => job.job.namespace !== jobs[0].job.namespace);
  const running = jobs.filter(hasQuota);
  const waiting = jobs.filter((job) => !hasQuota(job));
  const ending = first(running, endOf);
  const next = first(waiting.filter((job) => job.estimatedStart), (job) => job.estimatedStart);

  const now = Date.now();
  const times = [...ending.map(endOf), ...next.flatMap((job) => [job.estimatedStart, job.estimatedEnd])].filter(Boolean).map(moment);
  // An entry widens the axis only so far that the jobs can still be told apart.
  const reach = times.length > 0 ? now + 3 * (Math.max(...times) - now) : Infinity;
  times.push(...entries.flatMap((entry) => [entry.from, entry.until]).map(moment).filter((time) => time <= reach));
  const ahead = 1.08 * (times.length ? Math.max(5 * minute, Math.max(...times) - now) : 60 * minute);
  const from = now - ahead / 8;
  const place = (time) => Math.min(1, Math.max(0, (time - from) / (now + ahead - from)));

  const lane = (key, label, kind, start, end, text) => h('div', { class: 'lane', 'data-key': key },
    label,
    h('span', { class: 'track' }, h('i', {
      class: `${kind} ${moment(end) > now + ahead && start < now + ahead ? 'endless' : ''}`,
      title: `${clock(start)} to ${end ? clock(end) : 'an unknown time'}`,
      style: { left: percent(place(start)), width: percent(place(moment(end)) - place(start)) },
    })),
    muted(text));

  // A narrow window has room for fewer times, and for none close to the word now.
  const [mostTicks, gap] = innerWidth < 1080 ? [3, ahead / 4] : [6, ahead / 10];
  const step = steps.find((size) => ahead / size <= mostTicks) ?? Math.ceil(ahead / mostTicks / steps.at(-1)) * steps.at(-1);
  const zone = new Date().getTimezoneOffset() * minute;
  const ticks = [];
  for (let time = Math.ceil((now + gap - zone) / step) * step + zone; time < now + 0.96 * ahead; time += step) ticks.push(time);
  const tick = (time, text, kind) => h('span', { class: kind, style: { left: percent(place(time)) } }, text);

  const rest = [
    running.length > ending.length && `${number(running.length - ending.length)} more running`,
    waiting.length > next.length && `${number(waiting.length - next.length)} ${next.length ? 'more waiting' : 'waiting, with no known start'}`,
    moreEntries > 0 && `${number(moreEntries)} later reservations or overrides`,
  ].filter(Boolean);
  const kindOf = (job) => (job.roughEstimate ? 'rough' : 'planned');
  const drawn = new Set([ending.length > 0 && 'runs', ...next.map(kindOf), ...entries.map((entry) => entry.kind)]);
  return [
    legend(Object.fromEntries(Object.entries(kinds).filter(([kind]) => drawn.has(kind)))),
    h('div', { class: 'timeline' },
      h('div', { class: 'axis', 'aria-hidden': true }, tick(now, 'now', 'now'), ticks.map((time) => tick(time, clock(time)))),
      ending.map((job) => lane(job.workloadUID, jobLink(job, mixed), 'runs', job.start ? moment(job.start) : now, endOf(job), endWords(job))),
      next.map((job) => lane(job.workloadUID, jobLink(job, mixed), kindOf(job), moment(job.estimatedStart), job.estimatedEnd, `${job.roughEstimate ? 'roughly' : 'starts'} ${until(job.estimatedStart)}`)),
      entries.map((entry) => lane(null, h('span', { class: 'entry', title: `${entry.name}: ${entry.about}` }, entry.name, muted(` ${entry.about}`)),
        entry.kind, moment(entry.from), entry.until, moment(entry.from) > now ? `begins ${until(entry.from)}` : `ends ${until(entry.until)}`))),
    rest.length > 0 && h('p', { class: 'footnote' }, `Not drawn: ${rest.join(', and ')}.`),
  ];
}
