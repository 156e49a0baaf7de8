// Numbers, quantities and times as people read them.

const suffixes = {
  n: 1e-9, u: 1e-6, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18,
  Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40, Pi: 2 ** 50, Ei: 2 ** 60,
};

// parse reads a Kubernetes quantity. One that is absent is 0.
export function parse(quantity = '0') {
  const [, digits, suffix] = quantity.match(/^(.*?)([A-Za-z]*)$/);
  return Number(digits) * (suffixes[suffix] ?? 1);
}

const formats = [0, 1, 2, 3].map((maximumFractionDigits) => new Intl.NumberFormat('en', { maximumFractionDigits }));
export const hours = (value) => (value > 0 && value < 0.01 ? '<0.01' : formats[value >= 1 ? 1 : 2].format(value));
export const number = (value) => formats[3].format(value); // Quota is exact to a thousandth, so its parts add up.
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;

export const inBytes = (resource) => /^(memory|ephemeral-storage|hugepages-.*)$/.test(resource);

export function amount(resource, value) {
  const unit = inBytes(resource) && ['Pi', 'Ti', 'Gi', 'Mi', 'Ki'].find((name) => value >= suffixes[name]);
  return unit ? `${number(value / suffixes[unit])} ${unit}B` : number(value);
}

// Devices come first, since they are what is scarce.
export const byScarcity = (a, b) => b.includes('/') - a.includes('/') || a.localeCompare(b);

export const shortName = (resource) => resource.split('/').pop();

export function requests(list = {}) {
  return Object.keys(list).sort(byScarcity)
    .map((name) => amount(name, parse(list[name])) + (name === 'memory' ? '' : ` ${shortName(name)}`)).join(' · ');
}

export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const minutes = Math.round(seconds / 60);
  const pair = (large, largeUnit, small, smallUnit) => `${Math.floor(large)}${largeUnit}${small ? ` ${small}${smallUnit}` : ''}`;
  if (seconds < 60) return `${seconds}s`;
  if (minutes < 60) return `${minutes}m`;
  if (minutes < 48 * 60) return pair(minutes / 60, 'h', minutes % 60, 'm');
  return pair(minutes / 1440, 'd', Math.floor((minutes % 1440) / 60), 'h');
}

export const since = (time) => duration(Date.now() - new Date(time));
export const until = (time) => (new Date(time) - Date.now() < 1000 ? 'now' : `in ${duration(new Date(time) - Date.now())}`);

const timeOfDay = new Intl.DateTimeFormat(undefined, { hour: 'numeric', minute: '2-digit' });
const dayAndTime = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit' });
const withYear = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });

// clock is in the browser's time zone, and has the date unless that is today, and the year unless that is this one.
export function clock(time) {
  const [date, now] = [new Date(time), new Date()];
  if (date.getFullYear() !== now.getFullYear()) return withYear.format(date);
  return (date.toDateString() === now.toDateString() ? timeOfDay : dayAndTime).format(date);
}

// localTimes puts the times in a message, which the operator writes in UTC, in the same zone as the rest of the page.
export const localTimes = (text) => text?.replace(/\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, (time) => (Date.parse(time) ? clock(time) : time));
