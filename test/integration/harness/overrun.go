package harness

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// longestStop is how long it may take until pods that overrun a limit are deleted. It covers an informer's longest backoff.
const longestStop = 90 * time.Second

// checkOverruns reports live pods that pass their queue's limits. It adds up what the pods themselves request, and believes
// no condition or status about what is in use. A pod is live from its ungating, or its creation if it has no gate, until it
// has ended or gone. That includes the time in which it terminates, and the time after its job has finished or gone.
//
// Pods within an admission must never pass a limit, not even for one version. Two kinds of pod cannot be prevented, and
// need only be stopped if they do not fit: those beyond their admission, and those that a Job's controller created
// just before it saw that the Job was suspended or deleted.
func checkOverruns(changes []change, ours scope) error {
	l := &liveUsage{
		limits: []*world{{clusterQueues: map[string]*kueue.ClusterQueue{}, cohorts: map[string]*kueue.Cohort{}}},
		jobs:   map[types.UID]*batchv1.Job{}, reserved: map[types.UID]bool{}, grants: map[string]*grant{},
		starts: map[types.UID]podStart{}, live: map[types.UID]*corev1.Pod{},
	}
	for _, c := range changes {
		if !ours(c.object.GetNamespace(), c.object.GetName()) {
			continue
		}
		switch object := c.object.(type) {
		case *kueue.ClusterQueue, *kueue.Cohort:
			l.observeLimits(c)
			l.findOverruns()
		case *batchv1.Job:
			store(l.jobs, object.UID, object, c.deleted)
		case *kueue.Workload:
			l.observeWorkload(object, c.deleted)
		case *corev1.Pod:
			// The time passes first, since this version may be the one that ends an overrun.
			l.advanceTo(object)
			if err := errors.Join(l.checkStopped(longestStop), l.observePod(object, c.deleted)); err != nil {
				return fmt.Errorf("at version %s, %w", object.ResourceVersion, err)
			}
			l.findOverruns()
		}
	}
	if err := l.checkStopped(0); err != nil {
		return fmt.Errorf("in the end, %w", err)
	}
	return nil
}

// liveUsage follows the live pods through a history.
type liveUsage struct {
	// limits has the queues and cohorts as they were after each change of a spec.
	limits   []*world
	jobs     map[types.UID]*batchv1.Job
	reserved map[types.UID]bool
	// grants has each Workload's latest reservation, by its namespace and name and by the UIDs of its owners.
	grants map[string]*grant
	starts map[types.UID]podStart
	live   map[types.UID]*corev1.Pod
	// overSince has the time from which a reservation has had pods that need to be stopped.
	overSince map[*grant]time.Time
	// now is the latest time that is stored in a pod.
	now time.Time
}

// grant is one reservation of a Workload. Its pods stay with it when the Workload loses it, or gets another.
type grant struct {
	workload  string
	admission *kueue.Admission
	// firstLimits is the index of the limits that were in force when it was made.
	firstLimits int
}

// podStart is what a pod was started for.
type podStart struct {
	*grant
	// late marks a pod that was created after its Job had been suspended or deleted.
	late bool
}

func (l *liveUsage) observeLimits(c change) {
	last := l.limits[len(l.limits)-1]
	next := &world{clusterQueues: maps.Clone(last.clusterQueues), cohorts: maps.Clone(last.cohorts)}
	switch object := c.object.(type) {
	case *kueue.ClusterQueue:
		if old := last.clusterQueues[object.Name]; old != nil && !c.deleted && equality.Semantic.DeepEqual(old.Spec, object.Spec) {
			return
		}
		store(next.clusterQueues, object.Name, object, c.deleted)
	case *kueue.Cohort:
		if old := last.cohorts[object.Name]; old != nil && !c.deleted && equality.Semantic.DeepEqual(old.Spec, object.Spec) {
			return
		}
		store(next.cohorts, object.Name, object, c.deleted)
	}
	l.limits = append(l.limits, next)
}

func (l *liveUsage) observeWorkload(workload *kueue.Workload, deleted bool) {
	holds, name := !deleted && holdsQuota(workload), workload.Namespace+"/"+runName(workload)
	// A growth goes on with the reservation of its predecessor, once it is admitted.
	grown := is(workload, "sluice.dev/Grown") && l.grants[name] != nil
	if grown && !is(workload, admitted) {
		return
	}
	if holds && !l.reserved[workload.UID] && !grown {
		l.grants[name] = &grant{workload: workload.Name, firstLimits: len(l.limits) - 1}
	}
	store(l.reserved, workload.UID, true, !holds)
	if holds {
		l.grants[name].admission = workload.Status.Admission
		for _, owner := range workload.OwnerReferences {
			l.grants[string(owner.UID)] = l.grants[name]
		}
	}
}

// startOf finds the reservation for a pod that has just been created, or let out of its queue.
func (l *liveUsage) startOf(pod *corev1.Pod) podStart {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "Job" {
		return podStart{grant: l.grants[pod.Namespace+"/"+pod.Annotations[workloadAnnotation]]}
	}
	job := l.jobs[owner.UID]
	start := podStart{grant: l.grants[string(owner.UID)], late: job == nil || job.DeletionTimestamp != nil || suspended(job)}
	if start.grant == nil && job != nil {
		if parent := metav1.GetControllerOfNoCopy(job); parent != nil {
			start.grant = l.grants[string(parent.UID)]
		}
	}
	return start
}

func (l *liveUsage) observePod(pod *corev1.Pod, deleted bool) error {
	start, known := l.starts[pod.UID]
	if !known && !Gated(pod) && !AwaitsRoom(pod) {
		start = l.startOf(pod)
		l.starts[pod.UID] = start
	}
	if start.grant == nil {
		return nil // It waits, or is not queued.
	}
	// A pod that is deleted with no grace never had a node, or has been confirmed stopped.
	stopped := deleted || podEnded(pod) || pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	before := l.admitted()[start.grant]
	store(l.live, pod.UID, pod, stopped || awaitsDomain(pod) || AwaitsRoom(pod))

	after := l.admitted()
	for of, amount := range after[start.grant] {
		if amount <= before[of] {
			continue
		}
		// A job goes on, and starts pods, when a limit is lowered after its admission.
		if !slices.ContainsFunc(l.limits[start.firstLimits:], func(w *world) bool { return fitsWith(w, after, start.grant, of) }) {
			return fmt.Errorf("live pods overran a limit: pod %s of Workload %s took %s in %s, beside %s",
				pod.Name, start.workload, of.format(amount-before[of]), start.admission.ClusterQueue, l.describe(of, pod))
		}
	}
	return nil
}

// findOverruns notes the reservations whose late pods, or pods beyond the admission, do not fit and are not being deleted.
func (l *liveUsage) findOverruns() {
	staying := l.sum(func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	inTime := l.sum(func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !l.starts[pod.UID].late })
	overSince := map[*grant]time.Time{}
	for g, requested := range staying {
		for of, amount := range requested {
			if amount > min(inTime[g][of], g.amount(of)) && !fitsWith(l.limits[len(l.limits)-1], staying, g, of) {
				overSince[g] = cmp.Or(l.overSince[g], l.now)
			}
		}
	}
	l.overSince = overSince
}

// checkStopped reports the overruns that have lasted at least that long.
func (l *liveUsage) checkStopped(limit time.Duration) (problem error) {
	for g, since := range l.overSince {
		if l.now.Sub(since) >= limit {
			problem = errors.Join(problem, fmt.Errorf("live pods overran a limit and were not stopped: since %s, those of Workload %s are beyond its admission and do not fit %s",
				since.Format(time.TimeOnly), g.workload, g.admission.ClusterQueue))
		}
	}
	return problem
}

func (l *liveUsage) advanceTo(pod *corev1.Pod) {
	times := []time.Time{l.now, pod.CreationTimestamp.Time}
	for _, entry := range pod.ManagedFields {
		if entry.Time != nil {
			times = append(times, entry.Time.Time)
		}
	}
	l.now = slices.MaxFunc(times, time.Time.Compare)
}

// sum adds up the requests of the chosen live pods, for each reservation.
func (l *liveUsage) sum(chosen func(*corev1.Pod) bool) map[*grant]amounts {
	sums := map[*grant]amounts{}
	for uid, pod := range l.live {
		if g := l.starts[uid].grant; chosen(pod) {
			if sums[g] == nil {
				sums[g] = amounts{}
			}
			for of, amount := range g.requests(pod) {
				sums[g][of] += amount
			}
		}
	}
	return sums
}

// admitted adds up the live pods as far as their admissions allowed them, which is the part that the operator answers for.
func (l *liveUsage) admitted() map[*grant]amounts {
	sums := l.sum(func(pod *corev1.Pod) bool { return !l.starts[pod.UID].late })
	for g, requested := range sums {
		for of, amount := range requested {
			requested[of] = min(amount, g.amount(of))
		}
	}
	return sums
}

// requests returns what a pod requests, in the flavors of its pod set.
func (g *grant) requests(pod *corev1.Pod) amounts {
	requested := amounts{}
	for _, assigned := range g.admission.PodSetAssignments {
		if len(g.admission.PodSetAssignments) == 1 || assigned.Name == pod.Labels[podSetLabel] {
			for name, amount := range needs(pod.Spec) {
				if flavor, covered := assigned.Flavors[name]; covered {
					requested[flavorResource{flavor, name}] = amount
				}
			}
		}
	}
	return requested
}

func (g *grant) amount(of flavorResource) (sum float64) {
	for _, assigned := range g.admission.PodSetAssignments {
		if assigned.Flavors[of.resource] == of.flavor {
			sum += number(of.resource, assigned.ResourceUsage[of.resource])
		}
	}
	return sum
}

// fitsWith says whether one reservation's pods fit those limits beside the pods of all others.
func fitsWith(limits *world, usage map[*grant]amounts, g *grant, of flavorResource) bool {
	t := limits.tree(of)
	t.used = func(queue string) (sum float64) {
		for other, requested := range usage {
			if other != g && other.admission.ClusterQueue == queue {
				sum += requested[of]
			}
		}
		return sum
	}
	return usage[g][of] <= t.free(node{name: g.admission.ClusterQueue})
}

// describe lists the other live pods that request a resource of a flavor.
func (l *liveUsage) describe(of flavorResource, but *corev1.Pod) (pods []string) {
	for uid, pod := range l.live {
		if start := l.starts[uid]; pod != but && start.requests(pod)[of] > 0 {
			state := "running"
			if pod.DeletionTimestamp != nil {
				state = "terminating"
			}
			pods = append(pods, fmt.Sprintf("%s (%s in %s)", pod.Name, state, start.admission.ClusterQueue))
		}
	}
	slices.Sort(pods)
	return pods
}
