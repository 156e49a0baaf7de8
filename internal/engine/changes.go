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

// changes collects the names for the next call of Changed.
type changes struct {
	queues, cohorts sets.Set[string]
	locals          sets.Set[types.NamespacedName]
	// batch counts the calls to Changed, from 1. A queue notes the last that it is in, which saves hashing its name.
	batch int
}

func newChanges(batch int) changes {
	return changes{batch: batch, queues: sets.New[string](), cohorts: sets.New[string](), locals: sets.New[types.NamespacedName]()}
}

// add notes that the reports of these queues, of which either may be nil, may have changed.
func (c *changes) add(lq *localQueue, q *clusterQueue) {
	if lq != nil && lq.obj != nil && lq.changeBatch != c.batch {
		lq.changeBatch = c.batch
		c.locals.Insert(lq.name)
	}
	if q != nil && q.changeBatch != c.batch {
		q.changeBatch = c.batch
		c.queues.Insert(q.name)
	}
}

// Changed returns what has changed since the last call.
func (e *Engine) Changed() Changed {
	e.refresh()
	for name := range e.changes.queues {
		if q := e.forest.clusterQueues[name]; q != nil {
			e.changes.cohorts.Insert(q.node.ancestors()...)
		}
	}
	taken := Changed{ClusterQueues: e.changes.queues.UnsortedList(), Cohorts: e.changes.cohorts.UnsortedList(), LocalQueues: e.changes.locals.UnsortedList()}
	e.changes = newChanges(e.changes.batch + 1)
	return taken
}
