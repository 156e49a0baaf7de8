package engine

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// Snapshot is what another engine needs, beside the other objects, to go on where this one is. It points only
// to what never changes, so it may be used off the owner's goroutine.
type Snapshot struct {
	Memory Memory
	seen   []snapshotEntry
}

type snapshotEntry struct {
	obj      *kueue.Workload
	inFlight *Decision
	// shape is that of its line, or nil.
	shape    *shape
	queuedAt int64
}

// Snapshot costs four words for each Workload.
func (e *Engine) Snapshot() Snapshot {
	e.refresh()
	s := Snapshot{Memory: e.Memory(), seen: make([]snapshotEntry, 0, len(e.entries))}
	for _, w := range e.entries {
		seen := snapshotEntry{obj: w.obj, inFlight: w.inFlight, queuedAt: w.queuedAt}
		if w.line != nil {
			seen.shape = &w.line.shape
		}
		if w.role != absent {
			s.seen = append(s.seen, seen)
		}
	}
	return s
}

// Workloads returns those that have not finished or still have pods, as they are once the decisions in flight are stored. Waiting
// ones whose pod templates are the same to admission all get one of them, since decoding each would take
// longer than a whole forecast.
func (s Snapshot) Workloads(now time.Time) []*kueue.Workload {
	// An engine is faster if what it takes in turn lies side by side.
	slices.SortFunc(s.seen, func(a, b snapshotEntry) int { return cmp.Compare(a.queuedAt, b.queuedAt) })
	workloads := make([]*kueue.Workload, len(s.seen))
	templates, podSets := map[string]runtime.RawExtension{}, map[*shape][]kueue.PodSet{}
	for i, seen := range s.seen {
		wl := seen.obj
		switch {
		case seen.inFlight != nil:
			wl = seen.inFlight.Apply(now)
		case seen.shape != nil && seen.shape.Problem == "" && len(wl.Status.ReclaimablePods) == 0 && !workload.HasQuota(wl):
			if podSets[seen.shape] == nil {
				podSets[seen.shape] = seen.sharingTemplates(templates)
			}
			wl = new(*wl)
			wl.Spec.PodSets = podSets[seen.shape]
		}
		workloads[i] = wl
	}
	return workloads
}

func (s snapshotEntry) sharingTemplates(byKey map[string]runtime.RawExtension) []kueue.PodSet {
	podSets := slices.Clone(s.obj.Spec.PodSets)
	for i := range podSets {
		key := s.shape.PodSets[i].pod.key
		if _, known := byKey[key]; !known {
			byKey[key] = podSets[i].Template
		}
		podSets[i].Template = byKey[key]
	}
	return podSets
}
