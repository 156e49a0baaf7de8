// The Jobs of one name, with or without a Workload.

import { h, update } from '../dom.js';
import { localTimes } from '../format.js';
import { address, empty, heading, jobLink, jobName, stateBadge, table } from '../parts.js';

export function find(name) {
  const element = h('div');
  const show = (found) => update(element, heading(`Jobs named ${name}`),
    found.length === 0 ? empty('No Job has that name', 'It may be in the history. For another kind of job, run kubectl sluice why TYPE/NAME.')
      : h('section', { class: 'card' }, table(['Namespace', 'Job', 'State', 'Cause', 'Next step'], found.map((why) =>
        [null, why.job.namespace, why.workload ? jobLink(why) : jobName(why), stateBadge(why), localTimes(why.cause), localTimes(why.nextStep)]))));
  return { title: name, source: address('find', name).slice(1), element, show };
}
