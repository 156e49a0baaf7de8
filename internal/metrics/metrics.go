// Package metrics serves Kueue's Prometheus series. Counters move only after a stored change, gauges are
// computed at each scrape, and a series exists only while the queue or cohort that it names does.
package metrics

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/kube/loop"
)

// The values of the label replica_role.
const (
	Leader     = "leader"
	Follower   = "follower"
	Standalone = "standalone"
)

// Options choose the series.
type Options struct {
	// ClusterQueueResources adds the series of each ClusterQueue's flavors and resources.
	ClusterQueueResources bool
	// LocalQueues selects the LocalQueues that have series. If nil, none has.
	LocalQueues labels.Selector
	// CustomLabels are added to the series of their kinds.
	CustomLabels []config.CustomLabel
	// PodsReady is true if Workloads get the PodsReady condition.
	PodsReady bool
	// Role returns what this replica is at the moment.
	Role func() string
}

// Metrics has the counters and histograms. It is safe for concurrent use.
type Metrics struct {
	opts     Options
	registry prometheus.Registerer
	custom   custom

	workloadStore cache.Store
	workloads     listers.WorkloadLister
	localQueues   listers.LocalQueueLister
	clusterQueues listers.ClusterQueueLister
	cohorts       listers.CohortLister

	counters

	// mu is locked from looking a queue up until its series has been updated. Otherwise the update could create
	// again a series that was just deleted with its queue.
	mu sync.Mutex
	// countedCohorts names the cohorts that have a counter.
	countedCohorts sets.Set[string]
	// countAfter is the resource version after which changes of Workloads are counted. While it is empty, none is.
	countAfter string
}

// New registers the counters and histograms. The informers of factory must not have been started.
func New(registry prometheus.Registerer, factory informers.SharedInformerFactory, opts Options) (*Metrics, error) {
	api := factory.Kueue().V1beta2()
	custom := newCustom(opts.CustomLabels)
	m := &Metrics{
		opts: opts, registry: registry, custom: custom,
		workloadStore:  api.Workloads().Informer().GetStore(),
		workloads:      api.Workloads().Lister(),
		localQueues:    api.LocalQueues().Lister(),
		clusterQueues:  api.ClusterQueues().Lister(),
		cohorts:        api.Cohorts().Lister(),
		counters:       newCounters(custom),
		countedCohorts: sets.New[string](),
	}
	_, clusterQueues := loop.Watch(api.ClusterQueues().Informer(), m.clusterQueueChanged)
	_, localQueues := loop.Watch(api.LocalQueues().Informer(), m.localQueueChanged)
	_, cohorts := loop.Watch(api.Cohorts().Informer(), m.cohortChanged)
	_, workloads := loop.Watch(api.Workloads().Informer(), m.workloadChanged)
	problems := []error{clusterQueues, localQueues, cohorts, workloads}
	for _, vector := range m.all() {
		problems = append(problems, registry.Register(vector))
	}
	return m, errors.Join(problems...)
}

func (m *Metrics) clusterQueueChanged(old, cur *kueue.ClusterQueue) {
	if old == nil {
		return
	}
	gone := cur == nil || cur.UID != old.UID
	if custom := m.custom.clusterQueue; gone || !custom.same(old, cur) {
		m.forget(custom.match(old, prometheus.Labels{"cluster_queue": old.Name}), m.cluster.vectors...)
		m.forget(custom.match(old, prometheus.Labels{"preempting_cluster_queue": old.Name}), m.preempted.MetricVec)
	}
	if gone || cur.Spec.CohortName != old.Spec.CohortName {
		m.forgetCohorts()
	}
}

func (m *Metrics) localQueueChanged(old, cur *kueue.LocalQueue) {
	custom := m.custom.localQueue
	if m.selects(old) && (!m.selects(cur) || cur.UID != old.UID || !custom.same(old, cur)) {
		m.forget(custom.match(old, prometheus.Labels{"name": old.Name, "namespace": old.Namespace}), m.local.vectors...)
	}
	// This series names no queue, so it stays while any has its values.
	if old != nil && !custom.same(old, cur) && !slices.ContainsFunc(list(m.localQueues.List), func(lq *kueue.LocalQueue) bool { return custom.same(lq, old) }) {
		m.forget(custom.match(old, nil), m.creating.MetricVec)
	}
}

func (m *Metrics) cohortChanged(old, cur *kueue.Cohort) {
	if custom := m.custom.cohort; !custom.same(old, cur) {
		m.forget(custom.match(old, prometheus.Labels{"cohort": cmp.Or(old, cur).Name}), m.cohortAdmitted.MetricVec)
	}
	if old != nil && (cur == nil || cur.Spec.ParentName != old.Spec.ParentName) {
		m.forgetCohorts()
	}
}

// selects reports whether lq, which may be nil, gets series of its own.
func (m *Metrics) selects(lq *kueue.LocalQueue) bool {
	return lq != nil && m.opts.LocalQueues != nil && m.opts.LocalQueues.Matches(labels.Set(lq.Labels))
}

func (m *Metrics) forget(match prometheus.Labels, vectors ...*prometheus.MetricVec) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, vector := range vectors {
		vector.DeletePartialMatch(match)
	}
}

// forgetCohorts deletes the counters of cohorts that have no object and that nothing names any more.
func (m *Metrics) forgetCohorts() {
	m.mu.Lock()
	defer m.mu.Unlock()
	gone := maps.Clone(m.countedCohorts)
	for _, cq := range list(m.clusterQueues.List) {
		gone.Delete(cq.Spec.CohortName)
	}
	for _, cohort := range list(m.cohorts.List) {
		gone.Delete(cohort.Name, cohort.Spec.ParentName)
	}
	for name := range gone {
		m.cohortAdmitted.DeletePartialMatch(prometheus.Labels{"cohort": name})
		m.countedCohorts.Delete(name)
	}
}

// withAncestors returns a cohort and those above it, nearest first. It stops at a cycle.
func (m *Metrics) withAncestors(name string) []string {
	var names []string
	for name != "" && !slices.Contains(names, name) {
		names = append(names, name)
		cohort, _ := m.cohorts.Get(name)
		if cohort == nil {
			break
		}
		name = cohort.Spec.ParentName
	}
	return names
}

func list[T any](from func(labels.Selector) ([]T, error)) []T {
	all, _ := from(labels.Everything()) // A lister cannot fail.
	return all
}
