package responder

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/capacity"
)

// nodes counts the flavors and racks that the queues of the user's namespace can use. It names no node, and no job of another namespace.
// The answer has no flavors unless one of them has a Topology, since only then is the operator sure to watch the nodes.
func (r *Responder) nodes(ctx context.Context, who asker) (*api.Nodes, error) {
	latest, err := r.present.get(ctx, anyReport)
	if err != nil {
		return nil, err
	}
	flavors := sets.New[string]()
	for _, q := range latest.queues {
		if q.namespaces.Has(who.namespace) {
			for _, room := range q.rooms {
				flavors.Insert(room.Flavor)
			}
		}
	}
	answer := &api.Nodes{Basis: api.Basis{Time: metav1.Now()}}
	_, err = r.trials.run(ctx, func() {
		snapshot, objects := r.opts.Fork()
		if anyHasTopology(flavors, objects) {
			for _, wl := range snapshot.Workloads(time.Now()) {
				objects = append(objects, wl)
			}
			answer = capacity.Count(objects, r.opts.Devices, time.Now())
		}
	})
	foreign := func(group api.NodeGroup) bool { return !flavors.Has(group.Flavor) }
	answer.Flavors, answer.Racks, answer.Items = slices.DeleteFunc(answer.Flavors, foreign), slices.DeleteFunc(answer.Racks, foreign), nil
	answer.Held = slices.DeleteFunc(answer.Held, func(held api.HeldQuota) bool { return held.Namespace != who.namespace })
	return answer, err
}

func anyHasTopology(flavors sets.Set[string], objects []metav1.Object) bool {
	named, existing := sets.New[string](), sets.New[string]()
	for _, obj := range objects {
		switch obj := obj.(type) {
		case *kueue.Topology:
			existing.Insert(obj.Name)
		case *kueue.ResourceFlavor:
			if flavors.Has(obj.Name) {
				named.Insert(obj.Spec.TopologyName)
			}
		}
	}
	return named.Intersection(existing).Len() > 0
}
