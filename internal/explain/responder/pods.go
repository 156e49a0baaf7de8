package responder

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/workload"
)

// showPods corrects job, which was made from the stored Workload, if the engine charges that Workload for its live pods.
func (r *row) showPods(job *api.Job) {
	if len(r.Pods) == 0 {
		return
	}
	job.Requests = api.TotalCharges(r.Charged)
	for _, charge := range r.Charged {
		if !slices.Contains(job.Flavors, charge.Flavor) {
			job.Flavors = append(job.Flavors, charge.Flavor)
		}
	}
	names := make([]string, len(r.Pods))
	for i, pod := range r.Pods {
		names[i] = pod.Name
	}
	job.NamePods(names)
	if job.State != api.Finished {
		return
	}
	job.State, job.Cause = api.Leftover, "The job has ended, but has left pods that still run"
	if r.onlyTerminating() {
		job.State, job.Cause = api.Stopping, "Its pods are using their grace period"
	}
	if r.Stray {
		job.UID = ""
	}
}

// findUnboundPods marks the jobs that have started a pod which has no node.
func (r *report) findUnboundPods(objects []metav1.Object) {
	unbound := sets.New[types.NamespacedName]()
	for _, obj := range objects {
		if pod, isPod := obj.(*live.Pod); isPod && pod.NodeName == "" && !pod.Terminating() && !pod.AwaitsRoom() {
			unbound.Insert(pod.Workload())
		}
	}
	for i := range r.rows {
		wl := r.rows[i].Workload
		r.rows[i].unbound = unbound.Has(types.NamespacedName{Namespace: wl.Namespace, Name: workload.RunName(wl)})
	}
}

func (r *row) onlyTerminating() bool {
	return len(r.Pods) > 0 && !slices.ContainsFunc(r.Pods, func(pod *live.Pod) bool { return !pod.Terminating() })
}

// podNote says which pods keep a job's quota in use. It returns "" for a job that is charged only its admission.
func (r *row) podNote(holder api.Job, namespace string, now time.Time) string {
	if len(r.Pods) == 0 {
		return ""
	}
	who, pods := "A job in another namespace", fmt.Sprintf("%d of its pods", len(r.Pods))
	if !holder.Hidden {
		who, pods = holder.AddressFrom(namespace), holder.PodList()
	}
	switch {
	case r.onlyTerminating():
		last := slices.MaxFunc(r.Pods, func(a, b *live.Pod) int { return forecast.GoneBy(a, now).Compare(forecast.GoneBy(b, now)) })
		return fmt.Sprintf("%s is charged for %s, which may take until %s to stop", who, pods, forecast.GoneBy(last, now).UTC().Format(time.RFC3339))
	case holder.State == api.Leftover:
		return fmt.Sprintf("%s has ended, and is still charged for %s. Deleting the job or its pods frees the quota", who, pods)
	case holder.State == api.Running:
		return who + " is charged for more than its admission, because its pods request more"
	}
	return fmt.Sprintf("%s is charged until it has stopped %s", who, pods)
}

// largerPodsNote explains why a waiting job asks for more than its templates say, if it does.
func (r *row) largerPodsNote() string {
	if r.Admission != nil || workload.LargerPodsOf(r.Workload) == "" {
		return ""
	}
	return "It asks for more than its templates say, because its pods have twice requested more than was admitted. " +
		"If that is mended, kubectl sluice hold and then release let it ask by its templates again"
}
