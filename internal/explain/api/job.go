package api

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/workload"
)

// Address names a job as kubectl does.
func (o Object) Address() string {
	name := strings.ToLower(o.Kind) + "/" + o.Name
	if o.Part != "" {
		name += " (" + o.Part + ")"
	}
	return name
}

// AddressFrom is like Address, but adds the job's namespace if it differs from the reader's.
func (o Object) AddressFrom(namespace string) string {
	if o.Namespace != namespace {
		return o.Address() + " in namespace " + o.Namespace
	}
	return o.Address()
}

// ObjectOf names the job of a Workload, or the Workload itself if it has none or stands for a group of pods.
func ObjectOf(wl *kueue.Workload) Object {
	job := Object{APIVersion: kueue.SchemeGroupVersion.String(), Kind: "Workload", Namespace: wl.Namespace, Name: wl.Name}
	if len(wl.OwnerReferences) > 0 && (!workload.OfGroup(wl) || wl.Annotations[gatedpods.OwnerKindAnnotation] != "") {
		owner := cmp.Or(metav1.GetControllerOfNoCopy(wl), &wl.OwnerReferences[0])
		job.APIVersion, job.Kind, job.Name = owner.APIVersion, owner.Kind, owner.Name
	}
	if index := wl.Annotations[gatedpods.IndexAnnotation]; index != "" {
		job.Part = "group " + index
	}
	if workload.IsGrowth(wl) {
		job.Part = "growth"
	}
	return job
}

// Names reports whether a dependency names wl or its job.
func Names(d workload.Dependency, wl *kueue.Workload) bool {
	if wl.Name == d.Name && workload.IsType(d.Type, "Workload") {
		return true
	}
	job := ObjectOf(wl)
	return job.Name == d.Name && workload.IsType(d.Type, job.Kind)
}

// TimeOrNil returns nil for the zero time, so that an unknown time is left out of the JSON.
func TimeOrNil(moment time.Time) *metav1.Time {
	if moment.IsZero() {
		return nil
	}
	return new(metav1.NewTime(moment))
}

// TotalRequests adds up what the pod sets request.
func TotalRequests(podSets []kueue.PodSetRequest) corev1.ResourceList {
	if len(podSets) == 1 {
		return podSets[0].Resources
	}
	total := corev1.ResourceList{}
	for _, podSet := range podSets {
		for name, quantity := range podSet.Resources {
			sum := total[name]
			sum.Add(quantity)
			total[name] = sum
		}
	}
	return total
}

// TotalCharges adds up the flavors of each resource.
func TotalCharges(charges []engine.Charge) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, charge := range charges {
		sum := total[charge.Resource]
		sum.Add(charge.Amount.Quantity(charge.Resource))
		total[charge.Resource] = sum
	}
	return total
}

// SetGrowth adds to j, which describes the current slice, what is known of its growth.
func (j *Job) SetGrowth(current, growth *kueue.Workload, known Job) {
	if j.State != Running && j.State != PodsPending {
		return
	}
	j.Growth = &Growth{
		Workload: growth.Name, Pods: workload.Granted(current).Total(), State: known.State, Cause: known.Cause, Position: known.Position,
		EstimatedStart: known.EstimatedStart, RoughEstimate: known.RoughEstimate,
	}
	for _, podSet := range growth.Spec.PodSets {
		j.Growth.WantedPods += int64(podSet.Count)
	}
	if j.Cause == "" {
		j.Cause = j.Growth.String()
	}
}

func (g *Growth) String() string {
	return fmt.Sprintf("It has quota for %d of %d pods. %s", g.Pods, g.WantedPods, g.Cause)
}

// StoredJob describes a Workload's job from the stored Workload alone, without the engine.
func StoredJob(wl *kueue.Workload) Job {
	job := Job{
		Object: ObjectOf(wl), Workload: wl.Name, UID: wl.UID, User: workload.User(wl), LocalQueue: wl.Spec.QueueName, Priority: new(workload.Priority(wl)),
		Worker: workload.Worker(wl), QueuedAt: TimeOrNil(wl.CreationTimestamp.Time),
	}
	job.State, job.Cause = StoredState(wl)
	job.Reason = storedReason(wl, job.State)
	if !workload.Active(wl) && job.State != Finished {
		job.Cause = whyInactive(wl)
	}
	if first := workload.ElasticityOf(wl).QueuedAt; !first.IsZero() {
		job.QueuedAt = &first
	}
	job.QueuedAt = cmp.Or(TimeOrNil(workload.QueuedAgainAt(wl)), job.QueuedAt)
	requests := wl.Status.ResourceRequests
	if admission := wl.Status.Admission; admission != nil {
		job.ClusterQueue, requests = admission.ClusterQueue, nil
		for _, assigned := range admission.PodSetAssignments {
			requests = append(requests, kueue.PodSetRequest{Resources: assigned.ResourceUsage})
			job.Flavors = slices.AppendSeq(job.Flavors, maps.Values(assigned.Flavors))
		}
		slices.Sort(job.Flavors)
		job.Flavors = slices.Compact(job.Flavors)
	}
	job.Requests = TotalRequests(requests)
	if workload.Elastic(wl) && workload.HasQuota(wl) {
		// Its admission stays as it is when the job shrinks.
		job.Requests = TotalCharges(engine.ChargesOf(wl))
	}
	if workload.Is(wl, workload.Admitted) {
		job.Start = TimeOrNil(workload.RunStart(wl))
	}
	if end, ends := workload.EndsAt(wl); ends && job.State == Running {
		job.End = TimeOrNil(end)
	}
	return job
}

// StoredState returns the state of a Workload and its cause. It never returns Never, which only the engine can tell.
func StoredState(wl *kueue.Workload) (State, string) {
	reserved := workload.Condition(wl, workload.QuotaReserved)
	switch {
	case workload.Is(wl, workload.Finished):
		finished := workload.Condition(wl, workload.Finished)
		return Finished, cmp.Or(finished.Message, finished.Reason)
	case workload.MayRun(wl):
		return Running, ""
	case workload.HasQuota(wl) && workload.Is(wl, workload.Evicted):
		return Stopping, workload.Condition(wl, workload.Evicted).Message
	case workload.HasQuota(wl) && workload.Leaving(wl):
		return Stopping, "Its Workload is deactivated or being deleted"
	case workload.HasQuota(wl):
		return Starting, awaitedChecks(wl)
	case reserved == nil && workload.Active(wl):
		return Waiting, "The operator has given no cause yet"
	case reserved == nil:
		return Blocked, "The Workload is deactivated"
	case !workload.Active(wl) || !slices.Contains([]string{workload.ReasonPending, workload.ReasonWaiting}, workload.CoarseReason(reserved.Reason)):
		return Blocked, reserved.Message
	}
	return Waiting, reserved.Message
}

func awaitedChecks(wl *kueue.Workload) string {
	var awaited []string
	for _, check := range wl.Status.AdmissionChecks {
		if check.State != kueue.CheckReady {
			awaited = append(awaited, strings.TrimSuffix(fmt.Sprintf("admission check %q is %s: %s", check.Name, check.State, check.Message), ": "))
		}
	}
	if len(awaited) == 0 {
		return "It has quota, and is about to be admitted"
	}
	return "It has quota, but " + strings.Join(awaited, "; ")
}

// HasQuota reports whether a job in this state counts against its queue's quota.
func (s State) HasQuota() bool {
	return s == Starting || s == Running || s == PodsPending || s == Stopping || s == Leftover
}

// maxPodsNamed is how many pods of one job an answer names.
const maxPodsNamed = 3

// NamePods sets Pods and PodCount. It sorts names in place.
func (j *Job) NamePods(names []string) {
	slices.Sort(names)
	j.Pods, j.PodCount = names[:min(len(names), maxPodsNamed)], len(names)
}

// PodList names the job's Pods in a sentence.
func (j *Job) PodList() string {
	if j.PodCount == 1 {
		return "pod " + j.Pods[0]
	}
	list := "pods " + strings.Join(j.Pods, ", ")
	if more := j.PodCount - len(j.Pods); more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return list
}
