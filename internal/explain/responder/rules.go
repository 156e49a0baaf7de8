package responder

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/workload"
)

// rules says what applies to the user in the LocalQueues of the namespace. It names no other namespace and no other user.
func (r *Responder) rules(ctx context.Context, who asker, question sluice.QueueReviewSpec) (*api.Rules, error) {
	latest, err := r.present.get(ctx, anyReport)
	if err != nil {
		return nil, err
	}
	classes, _ := r.opts.Cluster.Classes.Workload.List(labels.Everything()) // A lister never fails to list.
	slices.SortFunc(classes, func(a, b *kueue.WorkloadPriorityClass) int {
		return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Name, b.Name))
	})
	answer, user := &api.Rules{Basis: api.Basis{Time: latest.basis.Time}, Items: []api.QueueRules{}}, who.user.Username
	// In tree order, each LocalQueue follows its ClusterQueue.
	var above api.Queue
	for _, q := range latest.queueTree(who.namespace, false).Items {
		if q.Kind == api.ClusterQueue {
			above = q
		}
		if q.Kind != api.LocalQueue || cmp.Or(question.LocalQueue, q.Name) != q.Name {
			continue
		}
		item, policy := api.QueueRules{LocalQueue: q.Name, ClusterQueue: q.Parent, Inactive: q.Inactive}, sluice.QueuePolicySpec{}
		if above.Name == q.Parent {
			item.Quotas = above.Quotas
			item.Budgets = withoutReplaced(latest.budgetsOf([]api.Queue{above, q}, func(name string) bool { return name == user }))
			policy = ptr.Deref(latest.queues[above.Name].Policy, sluice.QueuePolicy{}).Spec
		}
		item.DefaultRunSeconds, item.MaxRunSeconds = secondsOf(cmp.Or(policy.DefaultRunTime, policy.MaxRunTime)), secondsOf(policy.MaxRunTime)
		item.MinRunSeconds, item.Backfill, item.PerLocalQueue, item.PerUser = secondsOf(policy.MinRunTime), policy.Backfill, policy.PerLocalQueue, policy.PerUser
		if policy.MaxGracePeriod != nil {
			item.MaxGraceSeconds = new(secondsOf(policy.MaxGracePeriod))
		}
		for _, class := range classes {
			if rules.FirstForbidden(policy.RestrictedPriorities, who.choice(class.Name), []string{class.Name}) == "" {
				item.PriorityClasses = append(item.PriorityClasses, api.PriorityClass{Name: class.Name, Value: class.Value})
			}
		}
		answer.Items = append(answer.Items, item)
	}
	return answer, nil
}

func (a asker) choice(class string) workload.PriorityChoice {
	return workload.PriorityChoice{Class: class, User: a.user.Username, Groups: a.user.Groups}
}

func secondsOf(length *metav1.Duration) int64 {
	return int64(ptr.Deref(length, metav1.Duration{}).Seconds())
}

// withoutReplaced drops each budget without a name whose place is taken by one with a name.
func withoutReplaced(budgets []api.Budget) []api.Budget {
	return slices.DeleteFunc(slices.Clone(budgets), func(general api.Budget) bool {
		return general.Name == "" && slices.ContainsFunc(budgets, func(b api.Budget) bool {
			return b.Name != "" && b.Per == general.Per && b.Resource == general.Resource && b.Period == general.Period
		})
	})
}
