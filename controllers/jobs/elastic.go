package jobs

import (
	"maps"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
)

// An elastic job is not stopped for a change of its size. Its pods are created with a gate, which is lifted for as many as its
// current slice has quota for (ungate.go), and its slices follow its size. In all else it is a job like any other, whose Workload is that slice.

// elasticFacts are those that only an elastic job has.
type elasticFacts struct {
	chain workload.Chain
	// offered is a growth that a manager cluster has sent, and that the job has yet to adopt, or nil.
	offered *kueue.Workload
	// wanted is the job's size, and pods are those of its chain that have not ended.
	wanted workload.Counts
	pods   []*live.Pod
	// followsPods means that the job needs no more elastic pods than it has made.
	followsPods bool
	// ungating are those whose gate we may have lifted, although the cache does not show it.
	ungating ungatings
}

// startingTime is for how long a job that is sized by its pods keeps the quota for those that it has yet to make.
const startingTime = 10 * time.Minute

// gatherElastic fills in the facts that only an elastic job has, and chooses its current slice as its Workload.
func (s *syncer) gatherElastic() {
	job := s.job
	if named := slices.ContainsFunc(s.own, func(wl *kueue.Workload) bool { return wl.Name == job.Prebuilt() }); job.Prebuilt() != "" && job.Suspended && !named {
		// It has been given another Workload, which it adopts as any job would.
		return
	}
	e := &elasticFacts{chain: workload.ChainOf(s.own), wanted: job.Sizes()}
	s.elastic, s.wl = e, e.chain.Current
	e.offered = offeredSlice(job, s.own, s.withNamedSlice(job, s.own), s.opts.Pods.Slices)
	if s.wl == nil {
		return
	}
	e.pods = s.opts.Pods.Started(s.wl)
	e.ungating = s.unconfirmedUngatings(e.pods)
	if !job.Suspended {
		s.followRealSize(e)
	}
}

// withNamedSlice returns the Workloads that a job controls, and the slice that a manager cluster has moved it to, if it has yet to adopt that.
// By then the manager may have deleted all its others.
func (s *syncer) withNamedSlice(job *jobkind.Job, own []*kueue.Workload) []*kueue.Workload {
	if job.Prebuilt() == "" || job.Suspended {
		return own
	}
	if named := s.runner.Cached(job.Namespace, job.Prebuilt()); named != nil && workload.Elastic(named) && toAdopt(job, own, named) {
		return append(slices.Clip(own), named)
	}
	return own
}

// toAdopt reports whether wl is a slice from a manager cluster that should be among the job's own, and is not.
//
// The cache may show an adoption only since own was read from it. Such a slice counts too, because without it the job would seem
// to have no quota, and be stopped. Adopting it again writes nothing, and its event brings another sync.
func toAdopt(job metav1.Object, own []*kueue.Workload, wl *kueue.Workload) bool {
	return (workload.Unadopted(wl) || workload.FromManager(wl) && metav1.IsControlledBy(wl, job)) &&
		!slices.ContainsFunc(own, func(other *kueue.Workload) bool { return other.UID == wl.UID })
}

// offeredSlice returns the growth that a manager cluster has sent for a job, and that is not among its own Workloads, or nil. It is looked for in
// the chain of the known ones. The worker may have replaced the job's slice already, so that the growth is the only one that is left.
func offeredSlice(job metav1.Object, own, known []*kueue.Workload, slicesOf func(*kueue.Workload) []*kueue.Workload) *kueue.Workload {
	i := slices.IndexFunc(known, func(wl *kueue.Workload) bool { return workload.FromManager(wl) })
	if i < 0 {
		return nil
	}
	for _, other := range slicesOf(known[i]) {
		if toAdopt(job, own, other) && other.DeletionTimestamp == nil && !workload.Is(other, workload.Finished) {
			return other
		}
	}
	return nil
}

// currentSlice returns the slice that covers a job with those Workloads, or nil. On a worker that may be a growth which has replaced the job's own
// slice, and which the job has not adopted yet. slicesOf returns all slices in the chain of one.
func currentSlice(own []*kueue.Workload, slicesOf func(*kueue.Workload) []*kueue.Workload) *kueue.Workload {
	current := workload.ChainOf(own).Current
	for _, wl := range own {
		if current == nil && workload.Replaced(wl) {
			current = workload.ChainOf(slicesOf(wl)).Current
		}
	}
	return current
}

// followRealSize is for a running job whose own spec does not tell its size.
func (s *syncer) followRealSize(e *elasticFacts) {
	kind := s.job.Kind
	if kind.SizedByChild != "" {
		// A RayService has two clusters while it is upgraded.
		total := workload.Counts{}
		for _, child := range s.kinds.Find(registry.OwnedBy(s.job.UID)) {
			for _, podSet := range child.PodSets {
				// A cluster that is being deleted may yet need a pod to replace its head.
				if child.Kind.GVK.Kind == kind.SizedByChild && !child.Suspended && (child.DeletionTimestamp == nil || podSet.Elastic == nil) {
					total[podSet.Name] = int32(min(int64(total[podSet.Name])+int64(podSet.Count), math.MaxInt32))
				}
			}
		}
		maps.Copy(e.wanted, total)
		if len(total) > 0 {
			return
		}
	}
	// The children cannot be seen unless their kind is queued too.
	if kind.SizedByPods || kind.SizedByChild != "" {
		if kind.SizedByPods && workload.MayRun(s.wl) {
			left := workload.RunStart(s.wl).Add(startingTime).Sub(s.Now)
			e.followsPods = left <= 0
			if !e.followsPods {
				s.loop.AddAfter(s.key, left)
			}
		}
		present := workload.Counts{}
		for _, pod := range e.pods {
			if !pod.Terminating() {
				present[pod.PodSet]++
			}
		}
		for _, podSet := range s.job.PodSets {
			if podSet.Elastic == nil {
				continue
			}
			if e.followsPods {
				e.wanted[podSet.Name] = ptr.Deref(podSet.Elastic.Min, 0)
			}
			e.wanted[podSet.Name] = max(e.wanted[podSet.Name], present[podSet.Name])
		}
	}
}

// planChain returns the plans for the slices of an elastic job. Unless settled, its current slice must be left alone for now.
func (f *facts) planChain() (plans []plan, settled bool) {
	e := f.elastic
	if e.offered != nil {
		return []plan{workloadsync.Adopt(e.offered, f.attach)}, false
	}
	runs := !f.ending() && f.queued() && !f.job.Suspended && !f.job.Held
	plans = f.Settle(e.chain, runs)
	settled = len(plans) == 0
	if f.wl != nil && (runs || f.ending()) && !e.chain.HandsOver() {
		plans = append(plans, f.planUngating(), f.planSurplus())
	}
	return append(plans, workloadsync.Tidy(e.chain, workloadsync.KeptSlices)...), settled
}

// request returns what the job asks of its Workload. For an elastic job the counts are those that the Workload is to have.
func (f *facts) request() kueue.WorkloadSpec {
	request := f.job.Request()
	if f.elastic == nil {
		f.keepMinCounts(request.PodSets)
		return request
	}
	has, elasticity, grouped := workload.Counts{}, f.job.Elasticity(), f.job.GroupedPodSets()
	if f.wl != nil {
		for _, podSet := range f.wl.Spec.PodSets {
			has[podSet.Name] = podSet.Count
		}
	}
	request.PodSets = workloadsync.WithCounts(request.PodSets, func(podSet kueue.PodSet) int32 {
		count, known := has[podSet.Name]
		switch wanted := f.elastic.wanted[podSet.Name]; {
		case !known && f.wl != nil && workload.HasQuota(f.wl):
			// Pods find their pod set by name, so a new name must not pass for the same job.
			return -1
		case !known:
			return wanted
		case workload.HasQuota(f.wl) || f.job.Prebuilt() != "":
			return count
		case workload.HasRun(f.wl) && !slices.Contains(grouped, podSet.Name):
			// A job that has been evicted comes back at the size that it had, and then grows. Its autoscaler may have asked for more than can ever fit.
			return min(wanted, max(count, ptr.Deref(elasticity[podSet.Name].Min, 0)))
		default:
			return wanted
		}
	})
	return request
}

// planResize keeps the slices of a running job in line with its size. A prebuilt job's are somebody else's to make.
func (f *facts) planResize(request kueue.WorkloadSpec) plan {
	job, e := f.job, f.elastic
	if e == nil || job.Prebuilt() != "" || job.Suspended || aboutToEnd(job) {
		return nil
	}
	size := workloadsync.Size{
		Wanted: e.wanted, Staying: workload.Counts{}, PodSets: job.Elasticity(), Grouped: job.GroupedPodSets(),
		NewName: func() string { return job.SliceName(e.chain.Uses) },
	}
	for _, pod := range e.pods {
		if e.started(pod) && !pod.Terminating() {
			size.Staying[pod.PodSet]++
		}
	}
	return f.Resize(workloadsync.DesiredBy(job, request), e.chain, size)
}

// keepMarked returns the step that keeps the annotation of a waiting slice in line with its job's elasticity, or nil.
func (f *facts) keepMarked() workloadsync.Step {
	if f.elastic == nil || f.job.Prebuilt() != "" {
		return nil
	}
	return workloadsync.KeepMarked(f.wl, f.job.Elasticity())
}

// workloadName returns the name of the Workload that the job is to have if it has none.
func (f *facts) workloadName() string {
	if f.elastic == nil || f.job.Prebuilt() != "" {
		return f.job.WorkloadName()
	}
	return f.job.SliceName(f.elastic.chain.Uses)
}

// withGrantedSize returns the job and its pods as far as they have quota, which is all that can be expected to become ready.
func (f *facts) withGrantedSize(pods []*live.Pod) (*jobkind.Job, []*live.Pod) {
	if f.elastic == nil {
		return f.job, pods
	}
	job, granted := *f.job, workload.Granted(f.wl)
	job.PodSets = slices.Clone(job.PodSets)
	for i, podSet := range job.PodSets {
		job.PodSets[i].Count = min(granted[podSet.Name], f.elastic.wanted[podSet.Name])
		if f.elastic.followsPods && podSet.Elastic != nil {
			job.PodSets[i].Count = min(job.PodSets[i].Count, int32(len(live.Staying(pods, podSet.Name))))
		}
	}
	return &job, slices.DeleteFunc(pods, (*live.Pod).AwaitsRoom)
}
