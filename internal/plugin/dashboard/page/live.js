// Asking the dashboard's server, again and again.

const patience = 35000; // The server gives up on the cluster before this.

// The key comes in the fragment, which a browser sends to nobody. Storage is separate for each port.
export function takeKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get('key');
  if (!key) return;
  localStorage.setItem('key', key);
  history.replaceState(null, '', location.pathname + location.search);
}

const states = { 400: 'invalid', 401: 'locked', 403: 'forbidden', 404: 'missing' };

export const currentKey = () => localStorage.getItem('key');

// ask returns {state: 'ready', data}, or another state with a message.
export async function ask(path, ...signals) {
  try {
    const signal = AbortSignal.any([...signals, AbortSignal.timeout(patience)]);
    const response = await fetch(`/api/${path}`, { signal, headers: { Authorization: `Bearer ${currentKey()}` } });
    const body = await response.json();
    return response.ok ? { state: 'ready', data: body } : { state: states[response.status] ?? 'failed', message: body.message };
  } catch {
    return { state: 'failed', message: 'kubectl sluice dashboard does not answer. Is it still running?' };
  }
}

// follow calls show with each answer until signal aborts. It asks less often when answers are slow, so
// that a large or struggling cluster is not kept busy, and not at all while the tab is hidden.
export async function follow(path, signal, show, interval = 2000) {
  while (!signal.aborted) {
    const began = performance.now();
    const answer = await ask(path, signal);
    if (signal.aborted) return;
    show(answer);
    const pause = Math.min(Math.max(interval, 3 * (performance.now() - began)), 20000);
    await new Promise((resolve) => setTimeout(resolve, pause));
    while (document.hidden) await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
  }
}
