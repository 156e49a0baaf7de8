package responder

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
)

// localsIn returns the LocalQueues that an answer shows, as namespace/name.
func localsIn(queues []api.Queue) sets.Set[string] {
	locals := sets.New[string]()
	for _, q := range queues {
		if q.Kind == api.LocalQueue {
			locals.Insert(q.Namespace + "/" + q.Name)
		}
	}
	return locals
}

// addCalendar adds the QuotaOverrides and NodeReservations of the queues that an answer shows. It names no other queue.
func (r *report) addCalendar(answer *api.Queues) {
	locals, affected := localsIn(answer.Items), map[*sluice.NodeReservation][]string{}
	for _, shown := range answer.Items {
		if shown.Kind != api.ClusterQueue {
			continue
		}
		for _, obj := range r.queues[shown.Name].reservations {
			affected[obj] = append(affected[obj], shown.Name)
		}
		for _, o := range r.queues[shown.Name].overrides {
			quota := sluice.OverriddenQuota{ClusterQueue: shown.Name, Flavor: o.Flavor, Resource: o.Resource, NominalQuota: o.Nominal.Quantity(o.Resource)}
			answer.Overrides = append(answer.Overrides, api.Override{Name: o.Name, OverriddenQuota: quota, From: o.From.UTC(), Until: o.Until.UTC(), InForce: o.InForce})
		}
	}
	for obj, clusterQueues := range affected {
		spec := &obj.Spec
		named := slices.DeleteFunc(slices.Clone(spec.LocalQueues), func(name string) bool { return !locals.Has(name) })
		selector, _ := metav1.LabelSelectorAsSelector(&spec.NodeSelector) // The engine has parsed it.
		answer.Reservations = append(answer.Reservations, api.Reservation{
			Name: obj.Name, NodeSelector: selector.String(), From: cmp.Or(spec.From, &obj.CreationTimestamp).UTC(), Until: spec.Until.UTC(),
			ClusterQueues: clusterQueues, LocalQueues: named, Others: len(spec.LocalQueues) - len(named),
		})
	}
	slices.SortStableFunc(answer.Overrides, func(a, b api.Override) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Name, b.Name)) })
	slices.SortFunc(answer.Reservations, func(a, b api.Reservation) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Name, b.Name)) })
}
