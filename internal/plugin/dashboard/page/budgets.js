// What is left of the budgets of a ClusterQueue.

import { h, percent } from './dom.js';
import { clock, count, hours } from './format.js';
import { card, legend, muted, table } from './parts.js';

const most = 10;
const share = (budget) => budget.left / budget.hours || 0;
export const byShareLeft = (a, b) => share(a) - share(b);

export function budgetCard(budgets) {
  const part = (kind, value, budget) => value > 0 && h('i', { class: kind, style: { width: percent(value / budget.hours) } });
  const rows = budgets.toSorted(byShareLeft).slice(0, most).map((budget) => [
    null, budget.name ? [budget.name, muted(` ${budget.per}`)] : budget.per === 'ClusterQueue' ? 'The whole queue' : `Each other ${budget.per}`, budget.resource,
    h('span', { class: 'bar' }, part('used', budget.spent, budget), part('planned', budget.committed, budget)),
    hours(budget.spent), hours(budget.committed), [hours(budget.left), muted(` of ${hours(budget.hours)}`)], clock(budget.renewal),
  ]);
  return card('Budgets', legend({ used: 'Spent', planned: 'Committed' }), table(['For', 'Resource', '', '>Spent', '>Committed', '>Hours left', '>Renewal'], rows),
    budgets.length > most && h('p', { class: 'footnote' }, `Not listed: ${count(budgets.length - most, 'budget')} with more left.`));
}
