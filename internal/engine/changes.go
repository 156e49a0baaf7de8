package engine

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Changed names the objects whose report may differ from before.
type Changed struct {
	ClusterQueues, Cohorts []string
	LocalQueues            []types.NamespacedName
}

type changes struct {
	queues, cohorts sets.Set[string]
	locals          sets.Set[types.NamespacedName]
	// batch counts the calls to Changed, from 1. A queue notes the last that it is in, which saves hashing its name.
	batch int
}

func newChanges(batch int) changes {
	return changes{batch: batch, queues: sets.New[string](), cohorts: sets.New[string](), locals: sets.New[types.NamespacedName]()}
}

// touch notes that the reports of these queues, of which either may be nil, may have changed.
func (e *Engine) touch(lq *localQueue, q *clusterQueue) {
	if lq != nil && lq.obj != nil && lq.batch != e.changed.batch {
		lq.batch = e.changed.batch
		e.changed.locals.Insert(lq.name)
	}
	if q != nil && q.batch != e.changed.batch {
		q.batch = e.changed.batch
		e.changed.queues.Insert(q.name)
	}
}

// Changed returns what has changed since the last call.
func (e *Engine) Changed() Changed {
	e.refresh()
	for name := range e.changed.queues {
		if q := e.queues[name]; q != nil {
			e.changed.cohorts.Insert(q.node.ancestors()...)
		}
	}
	taken := Changed{ClusterQueues: e.changed.queues.UnsortedList(), Cohorts: e.changed.cohorts.UnsortedList(), LocalQueues: e.changed.locals.UnsortedList()}
	e.changed = newChanges(e.changed.batch + 1)
	return taken
}
