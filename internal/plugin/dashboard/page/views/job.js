// One job: why it stands where it does, with its conditions and events.

import { h, update } from '../dom.js';
import { amount, clock, count, duration, localTimes, number, parse, requests, since, until } from '../format.js';
import { address, ago, badge, card, heading, hasQuota, jobLink, jobName, muted, outcomeBadge, outcomeWords, queueLink, stateBadge, table, unanswered, withQuery } from '../parts.js';

export function job(namespace, workload) {
  const element = h('div');
  const show = (why) => {
    document.title = `${namespace}/${jobName(why)} · Sluice`;
    update(element,
      heading([jobName(why), stateBadge(why), outcomeOf(why) && outcomeBadge(outcomeOf(why))], `${why.job?.kind ?? 'Workload'} in ${namespace} · Workload ${workload}`),
      unanswered(why),
      card('Why', summary(why), facts(why)),
      why.podTroubles && card('Pods that do not run', table(['Reason', '>Pods', 'Message', 'For example'],
        why.podTroubles.map((trouble) => [null, trouble.reason, number(trouble.count), localTimes(trouble.message), trouble.pod]))),
      why.needs && card('What it needs', needs(why.needs)),
      (why.ahead || why.holders) && h('div', { class: 'pair', 'data-key': 'others' },
        sample('Ahead of it', why.ahead, 'Starts', (other) => other.estimatedStart),
        sample('Using the quota', why.holders, 'Ends', (other) => other.end)),
      why.checks && card('Admission checks', table(['Check', 'State', 'Message', '>Changed'],
        why.checks.map((check) => [check.name, check.name, check.state, localTimes(check.message), ago(check.lastTransitionTime)]))),
      !why.ended && card('Conditions', why.conditions ? table(['Type', 'Status', 'Reason', 'Message', '>Changed'], why.conditions.map((condition) =>
        [condition.type, condition.type, condition.status, condition.reason, localTimes(condition.message), ago(condition.lastTransitionTime)])) : muted('None yet.')),
      !why.ended && card('Events', why.events ? events(why.events) : muted(why.eventsUnread ? `They could not be read: ${why.eventsUnread}` : 'None. Events expire, usually after an hour.')));
  };
  return { title: workload, source: address('jobs', namespace, workload).slice(1), element, show };
}

const outcomeOf = (why) => why.ended?.outcome ?? (why.state === 'Finished' && why.reason);
const when = (time) => [until(time), muted(` at ${clock(time)}`)];

function summary(why) {
  const line = (title, ...text) => h('p', {}, h('strong', {}, `${title} `), text);
  return h('div', { class: 'summary' },
    why.ended && line('It no longer exists.', `Its outcome was ${outcomeWords(why.ended.outcome)}, ${since(why.ended.end)} ago.`),
    h('p', { class: 'lead' }, localTimes(why.cause) ?? (why.ended ? '' : hasQuota(why) ? 'It has its quota.' : 'No cause is known yet.')),
    why.unknownStart && line('No start time:', localTimes(why.unknownStart), why.blocker && [' (', jobLink(why.blocker, true), ')']),
    why.preemptor && line('Preempted by:', jobLink(why.preemptor, true)),
    why.nextStep && line('Next step:', localTimes(why.nextStep)),
    why.notes?.map((note) => line('Note:', localTimes(note))),
    why.estimatedStart && why.assumptions && h('p', { class: 'footnote' }, `The start time assumes: ${why.assumptions.join('. ')}.`));
}

function facts(why) {
  const all = {
    Position: why.position && number(why.position),
    [why.roughEstimate ? 'Starts roughly' : 'Starts']: why.estimatedStart && when(why.estimatedStart),
    Waiting: !why.start && why.state !== 'Finished' && why.queuedAt && since(why.queuedAt),
    Started: why.start && ago(why.start),
    'Time limit': why.end && when(why.end),
    'A reservation stops it': why.stopsAt && when(why.stopsAt),
    Ran: why.ended && duration(1000 * why.ended.runSeconds),
    Reason: why.state !== 'Finished' && why.reason,
    User: why.user && h('a', { href: withQuery('/users', { q: why.user }) }, why.user),
    Requests: requests(why.requests),
    Flavors: why.flavors?.join(', '),
    Nodes: why.nodes && `${why.nodes.slice(0, 3).join(', ')}${why.nodes.length > 3 ? ` and ${number(why.nodes.length - 3)} more` : ''}`,
    Worker: why.worker,
    Priority: why.priority?.toString(),
    LocalQueue: why.localQueue,
    ClusterQueue: why.clusterQueue && queueLink(why.clusterQueue),
  };
  return h('dl', { class: 'facts' }, Object.entries(all).filter(([, value]) => value).map(([name, value]) =>
    h('div', { 'data-key': name }, h('dt', {}, name), h('dd', {}, value))));
}

function needs(list) {
  return table(['Flavor', 'Resource', '>Asked', '>Free now', '>Allowed', 'Verdict'], list.map((need) => {
    const [asked, free, allowed] = [need.asked, need.free, need.allowed].map((quantity) => parse(quantity));
    const verdict = need.unusable ? [badge('Unusable', 'bad'), ' ', need.unusable]
      : asked > allowed ? badge('Never fits', 'bad') : asked > free ? badge('Not yet', 'warn') : badge('Fits', 'good');
    return [null, need.flavor ?? muted('none'), need.resource, ...[asked, free, allowed].map((value) => amount(need.resource, value)), verdict];
  }));
}

function sample(title, { count: total, items = [] } = {}, verb, timeOf) {
  return total > 0 && card(title,
    table(['Job', 'Requests', `>${verb}`], items.map((other) =>
      [other.workloadUID, jobLink(other, true), requests(other.requests), timeOf(other) ? until(timeOf(other)) : muted(other.state === 'Running' ? 'no time limit' : 'unknown')])),
    total > items.length && h('p', { class: 'footnote' }, `And ${count(total - items.length, 'other')}.`));
}

function events(list) {
  return table(['Reason', 'About', 'Message', '>When'], list.map((event) =>
    [event.uid, badge(event.reason, event.warning ? 'warn' : ''), event.about, [localTimes(event.message), event.count > 1 && muted(` (${event.count} times)`)], ago(event.time)]));
}
