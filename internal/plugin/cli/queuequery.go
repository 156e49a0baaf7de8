package cli

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/spelling"
)

var queueKinds = map[string]string{"cohort": api.Cohort, "clusterqueue": api.ClusterQueue, "cq": api.ClusterQueue, "localqueue": api.LocalQueue, "lq": api.LocalQueue}

// narrowQueues keeps what concerns a queue and some resources. Either may be empty, which means all.
func narrowQueues(queues *api.Queues, address string, resources []string) (err error) {
	known := sets.New[string]()
	for _, q := range queues.Items {
		for _, quota := range q.Quotas {
			known.Insert(string(quota.Resource))
		}
	}
	for _, b := range queues.Budgets {
		known.Insert(string(b.Resource))
	}
	for _, name := range resources {
		if !known.Has(name) {
			return fmt.Errorf("--resource %q is in none of these queues, which have: %s", name, strings.Join(sets.List(known), ", "))
		}
	}
	if address != "" {
		if queues.Items, err = lineage(queues.Items, address); err != nil {
			return err
		}
	}
	unwanted := func(name corev1.ResourceName) bool {
		return len(resources) > 0 && !slices.Contains(resources, string(name))
	}
	shown := sets.New[string]()
	for i, q := range queues.Items {
		queues.Items[i].Quotas = slices.DeleteFunc(q.Quotas, func(quota api.Quota) bool { return unwanted(quota.Resource) })
		if q.Kind == api.ClusterQueue {
			shown.Insert(q.Name)
		}
	}
	elsewhere := func(clusterQueue string) bool { return address != "" && !shown.Has(clusterQueue) }
	queues.Budgets = slices.DeleteFunc(queues.Budgets, func(b api.Budget) bool { return elsewhere(b.ClusterQueue) || unwanted(b.Resource) })
	queues.Overrides = slices.DeleteFunc(queues.Overrides, func(o api.Override) bool { return elsewhere(o.ClusterQueue) || unwanted(o.Resource) })
	return nil
}

// lineage returns the queues that [TYPE/]NAME means, with those above and below them. The queues are in tree order.
func lineage(queues []api.Queue, address string) (kept []api.Queue, _ error) {
	kind, name := "", address
	if word, rest, typed := strings.Cut(address, "/"); typed {
		word, _, _ = strings.Cut(strings.ToLower(word), ".")
		kind, name = queueKinds[strings.TrimSuffix(word, "s")], rest
		if kind == "" {
			return nil, fmt.Errorf("%s is no cohort, clusterqueue or localqueue", address)
		}
	}
	var names []string
	// path has the indexes of the present queue and of those above it.
	var path []int
	named, keep := make([]bool, len(queues)), make([]bool, len(queues))
	for i, q := range queues {
		if kind == "" || kind == q.Kind {
			names, named[i] = append(names, q.Name), q.Name == name
		}
		path = append(path[:q.Depth], i)
		if slices.ContainsFunc(path, func(at int) bool { return named[at] }) {
			for _, at := range path {
				keep[at] = true
			}
		}
	}
	for i, q := range queues {
		if keep[i] {
			kept = append(kept, q)
		}
	}
	if len(kept) == 0 {
		return nil, fmt.Errorf("there is no queue or cohort %q among those that you are shown%s", name, spelling.Hint(name, names))
	}
	return kept, nil
}

// dropMinorQuotas removes the rows that rarely decide anything, and reports whether there were any.
func dropMinorQuotas(queues []api.Queue) (dropped bool) {
	for i, q := range queues {
		withDevices := sets.New[string]()
		for _, quota := range q.Quotas {
			if api.IsDevice(quota.Resource) && !isEmpty(quota) {
				withDevices.Insert(quota.Flavor)
			}
		}
		queues[i].Quotas = slices.DeleteFunc(q.Quotas, func(quota api.Quota) bool {
			exhausted := quota.Free != nil && quota.Free.IsZero()
			return len(withDevices) > 0 && isEmpty(quota) || withDevices.Has(quota.Flavor) && !api.IsDevice(quota.Resource) && !exhausted
		})
		dropped = dropped || len(queues[i].Quotas) < len(q.Quotas)
	}
	return dropped
}

func isEmpty(quota api.Quota) bool {
	return quota.Used.IsZero() && quota.Allowed != nil && quota.Allowed.IsZero()
}
