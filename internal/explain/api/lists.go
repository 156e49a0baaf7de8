package api

import (
	"cmp"
	"slices"
)

// Filter narrows a list of jobs. A field with the zero value does not apply.
type Filter struct {
	ClusterQueue, LocalQueue string
	Limit                    int
}

// Passes reports whether a job in those queues is wanted.
func (f Filter) Passes(clusterQueue, localQueue string) bool {
	return cmp.Or(f.ClusterQueue, clusterQueue) == clusterQueue && cmp.Or(f.LocalQueue, localQueue) == localQueue
}

// InTreeOrder sorts queues so that each is followed by those below it, and sets their Depth. A queue whose parent is not in
// the list is a root.
func InTreeOrder(queues []Queue) []Queue {
	type key struct{ kind, name string }
	known, children := map[key]bool{}, map[key][]Queue{}
	for _, q := range queues {
		known[key{q.Kind, q.Name}] = true
	}
	for _, q := range queues {
		parent := key{Cohort, q.Parent}
		if q.Kind == LocalQueue {
			parent.kind = ClusterQueue
		}
		if !known[parent] {
			parent = key{}
		}
		children[parent] = append(children[parent], q)
	}
	ordered := make([]Queue, 0, len(queues))
	var add func(parent key, depth int)
	add = func(parent key, depth int) {
		slices.SortFunc(children[parent], func(a, b Queue) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
		})
		for _, q := range children[parent] {
			q.Depth = depth
			ordered = append(ordered, q)
			add(key{q.Kind, q.Name}, depth+1)
		}
	}
	add(key{}, 0)
	return ordered
}
