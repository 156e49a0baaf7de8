// Opens the view that the address names, and shows how reading it goes.
//
// A view is a function from the parts of its path to {title, source, element, show}. show is called with each answer from source.
// It may add its WindowedList as list, and the milliseconds between answers as interval.

import { h, update } from './dom.js';
import { clock } from './format.js';
import { ask, currentKey, follow, takeKey } from './live.js';
import { clusters } from './views/clusters.js';
import { find } from './views/find.js';
import { ended } from './views/history.js';
import { job } from './views/job.js';
import { jobs } from './views/jobs.js';
import { nodes } from './views/nodes.js';
import { queues } from './views/queues.js';
import { usage } from './views/usage.js';
import { users } from './views/users.js';

const routes = [
  { path: /^\/$/, tab: '/', open: queues },
  { path: /^\/queues\/([^/]+)$/, tab: '/', open: jobs },
  { path: /^\/jobs$/, tab: '/jobs', open: jobs },
  { path: /^\/jobs\/([^/]+)\/([^/]+)$/, tab: '/jobs', open: job },
  { path: /^\/users$/, tab: '/users', open: users },
  { path: /^\/history$/, tab: '/history', open: ended },
  { path: /^\/find\/([^/]+)$/, tab: '/jobs', open: find },
  { path: /^\/nodes$/, tab: '/nodes', open: nodes },
  { path: /^\/clusters$/, tab: '/clusters', open: clusters },
  { path: /^\/usage$/, tab: '/usage', open: usage },
];

const headlines = {
  loading: 'Loading…',
  locked: 'This page needs its key',
  forbidden: 'You may not see this',
  missing: 'Not found',
  invalid: 'This address is not valid',
  failed: 'This could not be read',
};
const pulses = { loading: 'Loading', ready: 'Live', stale: 'Out of date', failed: 'Retrying' };

const $ = (selector) => document.querySelector(selector);
let leave = new AbortController();
let shown;

function showState(state, message, readAt) {
  $('main').dataset.state = $('#pulse').dataset.state = state;
  $('#view').hidden = state in headlines;
  update($('#pulse'), pulses[state]);
  update($('#state'),
    state === 'stale' && h('p', { class: 'notice bad' }, h('strong', {}, `This is from ${clock(readAt)}. `), message),
    state in headlines && h('div', { class: `blank ${state}` },
      h('h1', {}, headlines[state]),
      message && h('p', {}, message),
      state === 'failed' && h('p', {}, 'The page keeps trying.')));
}

// The scope is asked for again with each new key, since the command may have been restarted with another namespace.
let sessionKey;
async function showSession() {
  const key = currentKey();
  if (key === sessionKey) return;
  const { data } = await ask('session');
  if (!data) return;
  sessionKey = key;
  update($('#session'), data.context, h('b', {}, data.namespace ? `namespace ${data.namespace}` : 'all namespaces'));
}

function open() {
  leave.abort();
  leave = new AbortController();
  takeKey();
  if (/.\/$/.test(location.pathname)) history.replaceState(null, '', location.pathname.replace(/\/+$/, '') + location.search);
  showSession();
  try {
    decodeURIComponent(location.pathname);
  } catch {
    return showState('invalid', 'It has a % that stands for no character.');
  }
  const route = routes.find(({ path }) => path.test(location.pathname));
  if (!route) return showState('missing', 'The dashboard has no such view.');
  const view = (shown = route.open(...location.pathname.match(route.path).slice(1).map(decodeURIComponent)));
  let left = history.state; // Where the reader was, if Back or Forward has led here.
  document.title = `${view.title} · Sluice`;
  for (const tab of document.querySelectorAll('nav a')) tab.ariaCurrent = tab.pathname === route.tab ? 'page' : null;
  $('#view').replaceChildren(view.element);
  showState('loading');

  let readAt;
  follow(view.source, leave.signal, ({ state, data, message }) => {
    // What was read before a failure is still worth seeing, but not what has since been deleted or forbidden.
    if (state !== 'failed') readAt = data && Date.now();
    showState(state === 'failed' && readAt ? 'stale' : state, message, readAt);
    if (!data) return;
    showSession();
    view.show(data);
    if (left) {
      view.list?.goTo(left.list);
      scrollTo(0, left.scrollY);
      left = null;
    }
  }, view.interval);
}

document.addEventListener('click', (event) => {
  const link = event.target.closest('a');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (link.href !== location.href) {
    history.replaceState({ scrollY, list: shown?.list?.place }, '');
    history.pushState(null, '', link.href);
  }
  open();
  $('main').focus({ preventScroll: true });
  scrollTo(0, 0);
});

document.addEventListener('keydown', (event) => {
  const filter = $('input[type=search]');
  if (event.key !== '/' || !filter || event.target === filter || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  filter.focus();
});

// A form leads to the same view with its fields in the address.
document.addEventListener('submit', (event) => {
  event.preventDefault();
  history.pushState(null, '', `?${new URLSearchParams(new FormData(event.target))}`);
  open();
  $('main').focus({ preventScroll: true });
});

addEventListener('popstate', open); // Also when an address with a new key is pasted.
open();
