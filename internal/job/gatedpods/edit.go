package gatedpods

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/workload"
)

// CheckedKeys returns the labels and annotations that the CheckEdit methods look at. An edit of any other needs no webhook.
func CheckedKeys() (labels, annotations []string) {
	return []string{workload.QueueLabel, workload.PriorityClassLabel, workload.MaxExecTimeLabel, jobkind.PrebuiltKey, ManagedLabel, GroupKey, SetLabel, IndexLabel},
		append(fixedAnnotations(), workload.GatesAnnotation, workload.AfterAnnotation, workload.AfterAnyAnnotation, jobkind.PrebuiltKey, workload.ElasticAnnotation, GroupKey, TotalAnnotation, RetriableAnnotation, leaderAnnotation)
}

func fixedAnnotations() []string {
	return append(jobkind.TopologyAnnotations(), ParentAnnotation, RoleAnnotation, FastAnnotation, ServingAnnotation, workload.NameAnnotation, workload.ChainAnnotation, jobkind.AddedAnnotation)
}

// checkQueueEdit has the rules that pods and parents share. If the object is running, busy says so, to end a message.
func checkQueueEdit(old, cur *metav1.ObjectMeta, busy string) jobkind.Problems {
	problems := jobkind.Problems{jobkind.CheckGateEdit(old.Annotations, cur.Annotations)}
	for _, key := range []string{workload.QueueLabel, workload.PriorityClassLabel} {
		before, after := old.Labels[key], cur.Labels[key]
		problems.AddIf(after == "" && before != "", "the label %s cannot be removed", key)
		problems.AddIf(busy != "" && after != "" && before == "", "the label %s cannot be added %s", key, busy)
		problems.AddIf(busy != "" && after != "" && before != "" && before != after && key == workload.QueueLabel, "the label %s cannot change %s", key, busy)
	}
	return problems
}

// CheckEdit says why the pod may not replace old, which is managed, or returns nil.
func (p *Pod) CheckEdit(old *Pod) error {
	var busy string
	if !old.Gated {
		busy = "once the pod has started"
	}
	problems := checkQueueEdit(&old.ObjectMeta, &p.ObjectMeta, busy)
	problems.AddIf(old.Gated && !p.Gated, "the scheduling gate %s cannot be removed: the pod starts when its queue admits it", Gate)
	problems.AddIf(p.Labels[ManagedLabel] != old.Labels[ManagedLabel], "the label %s cannot change", ManagedLabel)
	problems.AddIf(p.Group() != old.Group(), "%s cannot change", GroupKey)
	for _, key := range fixedAnnotations() {
		problems.AddIf(p.Annotations[key] != old.Annotations[key], "the annotation %s cannot change", key)
	}
	if ParentKindOf(old) == LeaderWorkerSet {
		// They say which Workload and pod set the pod is charged to.
		for _, key := range []string{SetLabel, IndexLabel} {
			problems.AddIf(p.Labels[key] != old.Labels[key], "the label %s cannot change", key)
		}
		problems.AddIf(p.Annotations[leaderAnnotation] != old.Annotations[leaderAnnotation], "the annotation %s cannot change", leaderAnnotation)
	}
	problems.AddIf(old.unretriable() && !p.unretriable(), "the annotation %s cannot change once it is false", RetriableAnnotation)
	if !old.Gated {
		problems.AddIf(p.Labels[workload.MaxExecTimeLabel] != old.Labels[workload.MaxExecTimeLabel], "the label %s cannot change %s", workload.MaxExecTimeLabel, busy)
		problems.AddIf(p.Prebuilt() != old.Prebuilt(), "%s cannot change %s", jobkind.PrebuiltKey, busy)
		problems.AddIf(p.Total() != old.Total(), "the annotation %s cannot change %s", TotalAnnotation, busy)
	}
	problems.AddIf(!Covers(old.Template, p.Template), "a queued pod cannot be resized to request more")
	return errors.Join(problems...)
}

// unretriable reports whether the pod says that its group's members are not replaced.
func (p *Pod) unretriable() bool { return p.Annotations[RetriableAnnotation] == "false" }

// CheckEdit says why the object may not replace old, or returns nil. With onWorker it runs on a worker cluster,
// and so shows no ready replicas here.
func (p *Parent) CheckEdit(old *Parent, onWorker bool) error {
	var busy string
	if onWorker {
		busy = "while it runs on a worker cluster: scale to 0 first"
	} else if old.ready > 0 {
		busy = "while replicas are ready: scale to 0 first"
	}
	problems := checkQueueEdit(&old.ObjectMeta, &p.ObjectMeta, busy)
	if p.Kind == Deployment || !old.Marked {
		return errors.Join(problems...)
	}
	// While there are replicas, pods of the old template may still start, so both templates must fit the same quota.
	same := slices.EqualFunc(old.PodSets, p.PodSets, func(a, b kueue.PodSet) bool {
		return (a.Count == b.Count || p.Kind == StatefulSet) && jobkind.SameTopology(a, b) && SameShape(a.Template.Raw, b.Template.Raw)
	})
	problems.AddIf(!same && (old.Replicas > 0 || old.present > 0),
		"what the pods request, where they may run and the size of a group cannot change while there are replicas: scale to 0 first")
	problems.AddIf(p.Kind == StatefulSet && onWorker && p.Replicas != old.Replicas && p.Replicas > 0 && old.Replicas > 0, "spec.replicas cannot change %s", busy)
	return errors.Join(problems...)
}
