package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/workload"
)

const (
	reasonFailedCreate = "FailedCreate"
	reasonFailedStart  = "FailedStart"
	reasonStarting     = "Starting"
	maxTroubles        = 5
)

// startedPods returns a list that has the pods of a Workload, and maybe others: only an annotation names a pod's Workload, and a list cannot
// select by that. A batch Job's pods can be selected by its UID, unless it has a manual selector.
func (c *Client) startedPods(ctx context.Context, wl *kueue.Workload, fieldSelector string) (*corev1.PodList, error) {
	pods := c.Kube.CoreV1().Pods(wl.Namespace)
	if owner := metav1.GetControllerOfNoCopy(wl); owner != nil && owner.APIVersion == batchv1.SchemeGroupVersion.String() && owner.Kind == "Job" {
		ofJob := fmt.Sprintf("%s,%s=%s", workload.PodSetLabel, batchv1.ControllerUidLabel, owner.UID)
		if list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: ofJob, FieldSelector: fieldSelector}); err != nil || len(list.Items) > 0 {
			return list, err
		}
	}
	return pods.List(ctx, metav1.ListOptions{LabelSelector: workload.PodSetLabel, FieldSelector: fieldSelector})
}

// explainPods describes an admitted Workload: how many of its pods run, and why the others do not.
func (c *Client) explainPods(ctx context.Context, why *api.Why, wl *kueue.Workload) {
	why.Cause = fmt.Sprintf("Admitted by ClusterQueue %q", why.ClusterQueue)
	if why.Worker != "" {
		why.Cause, why.NextStep = fmt.Sprintf("%s, and sent to worker cluster %q", why.Cause, why.Worker), "For its pods, ask in that cluster"
		return
	}
	if workload.Is(wl, workload.ExcessAllowed) {
		why.Notes = append(why.Notes, "Its pods have requested more than it was admitted with. There was quota for that, and it is charged what they request")
	}
	if len(wl.OwnerReferences) == 0 {
		return
	}
	list, err := c.startedPods(ctx, wl, "")
	if err != nil {
		why.Notes = append(why.Notes, "Its pods could not be read: "+err.Error())
		return
	}
	var wanted, present, running int
	for _, assigned := range wl.Status.Admission.PodSetAssignments {
		_, granted := workload.PodCounts(wl, assigned)
		wanted += int(granted)
	}
	succeeded, groups := false, c.podGroupsIn(ctx, wl.Namespace, why)
	for i := range list.Items {
		pod := &list.Items[i]
		if workload.RunNameIn(pod.Annotations) != workload.RunName(wl) || pod.DeletionTimestamp != nil || live.NewPod(pod).AwaitsRoom() {
			continue
		}
		if pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
			why.Nodes = append(why.Nodes, pod.Spec.NodeName)
		}
		switch pod.Status.Phase {
		case corev1.PodFailed:
		case corev1.PodSucceeded:
			succeeded = true
		case corev1.PodRunning:
			present, running = present+1, running+1
		default:
			present++
			addTrouble(why, groups.troubleOf(ctx, pod))
		}
	}
	slices.Sort(why.Nodes)
	why.Nodes = slices.Compact(why.Nodes)
	if present < wanted {
		// Some kinds create their pods in stages. So a missing pod is reported only if its creation was refused or there is no pod at all.
		if trouble := c.refusedCreation(ctx, why, wl); trouble.Reason != "" || present == 0 && !succeeded {
			trouble.Reason, trouble.Count = cmp.Or(trouble.Reason, "NotCreated"), wanted-present
			why.PodTroubles = append(why.PodTroubles, trouble)
		}
	}
	why.Cause = fmt.Sprintf("%s, and %d of %d pods run", why.Cause, running, max(wanted, present))
	if len(why.PodTroubles) > 0 {
		slices.SortStableFunc(why.PodTroubles, func(a, b api.PodTrouble) int { return cmp.Compare(b.Count, a.Count) })
		why.PodTroubles = why.PodTroubles[:min(len(why.PodTroubles), maxTroubles)]
		why.State, why.Reason, why.UnknownStart = api.PodsPending, api.ReasonPodsPending, "The queue has done its part"
		why.NextStep = podStep(why.PodTroubles, func(name string) string {
			return c.volumeStep(ctx, &list.Items[slices.IndexFunc(list.Items, func(pod corev1.Pod) bool { return pod.Name == name })])
		})
	}
}

// explainLeftovers names the pods for which a finished Workload is still charged. A Workload keeps its finalizer until its pods have gone,
// so one without the finalizer has none.
func (c *Client) explainLeftovers(ctx context.Context, why *api.Why, wl *kueue.Workload) {
	if !slices.Contains(wl.Finalizers, workload.Finalizer) || !workload.HasPods(wl) {
		return
	}
	list, err := c.startedPods(ctx, wl, livepods.NotEnded)
	if err != nil {
		why.Notes = append(why.Notes, "Its pods could not be read: "+err.Error())
		return
	}
	var names []string
	for i := range list.Items {
		if pod := live.NewPod(&list.Items[i]); pod.Workload().Name == workload.RunName(wl) && pod.Live(why.Time.Time) {
			names = append(names, pod.Name)
		}
	}
	why.NamePods(names)
	if why.PodCount > 0 {
		why.Notes = append(why.Notes, "It is still charged for "+why.PodList())
		why.NextStep = "Delete the job or those pods to free the quota, unless they are stopping already"
	}
}

// addTrouble counts pods with the same reason and message together.
func addTrouble(why *api.Why, trouble api.PodTrouble) {
	if i := slices.IndexFunc(why.PodTroubles, func(t api.PodTrouble) bool { return t.Reason == trouble.Reason && t.Message == trouble.Message }); i >= 0 {
		why.PodTroubles[i].Count++
	} else {
		why.PodTroubles = append(why.PodTroubles, trouble)
	}
}

func troubleOf(pod *corev1.Pod) api.PodTrouble {
	trouble := api.PodTrouble{Reason: reasonStarting, Count: 1, Pod: pod.Name}
	for _, container := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Message != "" {
			trouble.Reason, trouble.Message = waiting.Reason, waiting.Message
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			trouble.Reason, trouble.Message = condition.Reason, condition.Message
		}
	}
	return trouble
}

// refusedCreation looks for an event since the last admission which says that a pod could not be created. The event may be about the job or
// about an object that the job owns.
func (c *Client) refusedCreation(ctx context.Context, why *api.Why, wl *kueue.Workload) api.PodTrouble {
	job := wl.OwnerReferences[0].UID
	for _, event := range c.warnings(ctx, why, fields.Set{}) {
		about := event.InvolvedObject
		if lastSeen(event).Before(why.Start.Time) || event.Reason != reasonFailedCreate && event.Reason != reasonFailedStart || !strings.HasPrefix(about.Name, why.Name) {
			continue
		}
		if about.UID != job {
			if child, err := c.read(ctx, about.APIVersion, about.Kind, wl.Namespace, about.Name); err != nil || !slices.Contains(c.ownersOf(ctx, child), job) {
				continue
			}
		}
		return api.PodTrouble{Reason: event.Reason, Message: event.Message}
	}
	return api.PodTrouble{}
}

// podStep gives advice for the first trouble that has any. volumeStep gives that for the volumes of an unschedulable pod, or "".
func podStep(troubles []api.PodTrouble, volumeStep func(pod string) string) string {
	const keeps = ". It keeps its quota meanwhile"
	for _, trouble := range troubles {
		switch {
		case trouble.Reason == reasonGroupMissing:
			return "Create that PodGroup in the job's namespace, in the cluster where its pods are" + keeps
		case trouble.Reason == reasonGroupGated:
			return "Wait until the gated pods have quota too, or scale them away. The pods of a PodGroup should be queued as one job" + keeps
		case trouble.Reason == reasonGroupIncomplete:
			return "Create the other pods of the gang, or lower its minCount" + keeps
		case trouble.Reason == reasonGroupUnschedulable:
			return cmp.Or(volumeStep(trouble.Pod), "Wait until the nodes have room for the whole gang, or lower its minCount: quota says nothing about nodes") + keeps
		case trouble.Reason == reasonFailedStart:
			return "Sluice cannot start it: " + trouble.Message + ". Mend that, or ask an administrator to" + keeps
		case trouble.Reason == corev1.PodReasonUnschedulable:
			return cmp.Or(volumeStep(trouble.Pod), "Wait for a node with room, or submit it with pods that fit the nodes: quota says nothing about single nodes") + keeps
		case trouble.Pod == "" && trouble.Message != "":
			return "Remove what the API server objects to, such as a ResourceQuota that is used up" + keeps
		case trouble.Message != "":
			return "See: kubectl describe pod " + trouble.Pod + keeps
		}
	}
	return "Wait a moment for its pods"
}
