// The pieces that several views share.

import { h } from './dom.js';
import { clock, since } from './format.js';

export const address = (...parts) => `/${parts.map(encodeURIComponent).join('/')}`;
export const withQuery = (path, query) => `${path}?${new URLSearchParams(query)}`;

export const heading = (title, ...details) => h('div', { class: 'heading', 'data-key': 'heading' }, h('h1', {}, title), h('p', {}, details));
export const card = (title, ...content) => h('section', { class: 'card', 'data-key': title }, h('h2', {}, title), content);
export const empty = (title, hint) => h('div', { class: 'blank empty' }, h('h2', {}, title), h('p', {}, hint));
export const notice = (...content) => h('p', { class: 'notice' }, content);
export const badge = (text, tone) => h('span', { class: `badge ${tone ?? ''}` }, text);
export const muted = (...content) => h('span', { class: 'muted' }, content);
export const legend = (names) => h('div', { class: 'legend' }, Object.entries(names).map(([kind, name]) => h('span', {}, h('i', { class: kind }), name)));
export const twoLines = (main, below) => h('div', {}, h('div', {}, main), below && h('small', { title: below }, below));
export const ago = (time) => h('time', { datetime: time, title: clock(time) }, `${since(time)} ago`);

export const unanswered = (answer) => answer.unanswered &&
  notice(h('strong', {}, 'Positions, estimates and free quota are missing. '), answer.unanswered);

// In a table, a title that begins with > heads a column of numbers. Each row is a key and then its cells.
export function table(titles, rows) {
  const align = (i) => ({ class: titles[i].startsWith('>') && 'number' });
  return h('div', { class: 'table' }, h('table', {},
    h('thead', {}, h('tr', {}, titles.map((title, i) => h('th', { scope: 'col', ...align(i) }, title.replace(/^>/, ''))))),
    h('tbody', {}, rows.map(([key, ...cells]) => h('tr', { 'data-key': key }, cells.map((cell, i) => h('td', align(i), cell)))))));
}

const tones = { Running: 'good', Starting: 'info', Stopping: 'warn', Leftover: 'warn', PodsPending: 'warn', Blocked: 'warn', Never: 'bad' };
const words = { Never: 'Never fits', PodsPending: 'Pods pending', NotQueued: 'Not queued' };

export const stateWords = (job) => words[job.state] ?? job.state;
export const stateBadge = (job) => badge(stateWords(job), tones[job.state]);

const outcomeTones = { Succeeded: 'good', Failed: 'bad', TimedOut: 'warn' };
export const outcomeWords = (outcome) => (outcome === 'TimedOut' ? 'Timed out' : outcome);
export const outcomeBadge = (outcome) => badge(outcomeWords(outcome), outcomeTones[outcome]);

export const hasQuota = (job) => ['Starting', 'Running', 'Stopping', 'Leftover', 'PodsPending'].includes(job.state);
export const jobName = ({ job, workload }) => (job?.name ?? workload) + (job?.part ? ` (${job.part})` : '');
export const queueLink = (name) => h('a', { href: address('queues', name) }, name);

// Where room is short, a name loses its middle, since the names of a sweep differ at the end.
export function jobLink(job, withNamespace) {
  if (job.hidden) return muted('A job in another namespace');
  const name = (withNamespace ? `${job.job.namespace}/` : '') + jobName(job);
  return h('a', { class: 'name', href: address('jobs', job.job.namespace, job.workload), title: name }, h('span', {}, name.slice(0, -8)), name.slice(-8));
}

export const userName = (job) => job.user?.replace(/^system:serviceaccount:/, '');
