package engine

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

type requests = map[corev1.ResourceName]quota.Amount

// resolve works out all that does not depend on usage: what the pods of l cost, and either its plan or what bars it.
func (e *Engine) resolve(l *line) {
	e.withdraw(l)
	e.suspect(l)
	l.local.backlog.outdate(l)
	e.touch(l.local, l.local.queue)
	unusable := e.price(l)
	l.barred = e.queueBar(l.local)
	if l.barred == (Cause{}) {
		l.barred = unusable
	}
	if l.barred == (Cause{}) {
		l.queue = l.local.queue
		l.plan = e.planFor(l)
		if l.barred = cmp.Or(e.planTopology(l.plan), l.queue.ruleBar(l)); l.barred != (Cause{}) {
			l.queue, l.plan = nil, nil
			return
		}
		l.queue.lines.Insert(l)
		l.queue.enterLane(l)
		e.wakeLine(l)
	}
}

// price sets what the pods of l cost, and returns what keeps them from running in any queue.
func (e *Engine) price(l *line) Cause {
	l.perPod = nil
	if l.shape.Problem != "" {
		return warning(workload.ReasonInadmissible, "The Workload cannot be read: %s", l.shape.Problem)
	}
	var bar Cause
	for _, podSet := range l.shape.PodSets {
		spec := podSet.pod.spec
		around := e.surroundings(l.local.name.Namespace, podSet)
		around.Lenient = around.Lenient || e.dispatches(l.local.queue)
		perPod, err := e.config.Cost.PerPod(spec, around)
		l.perPod = append(l.perPod, perPod)
		switch {
		case bar != Cause{}:
		case err != nil:
			bar = warning(workload.ReasonPending, "The pods of pod set %q could not be created: %v", podSet.Name, err)
		case len(spec.ResourceClaims) > 0:
			bar = warning(workload.ReasonInadmissible, "Pod set %q has resourceClaims, and quota for devices is not supported", podSet.Name)
		}
	}
	l.raiseToLargerPods()
	return bar
}

func (e *Engine) surroundings(namespace string, podSet podSetShape) cost.Surroundings {
	around := cost.Surroundings{
		RuntimeClass: e.runtimeClassOf(podSet.pod.spec), LatePodLevelDefaults: e.config.LatePodLevelDefaults,
		Lenient: podSet.source != workload.Template || !podSet.pod.namesImage,
	}
	// A LimitRange does nothing to a pod that exists.
	if podSet.source != workload.ExistingPod {
		around.LimitRanges = e.limitRanges[namespace]
	}
	return around
}

// dispatches reports whether q, which may be nil, has its pods created by other clusters, which have their own RuntimeClasses.
func (e *Engine) dispatches(q *clusterQueue) bool {
	return q != nil && q.obj != nil && e.hasCheck(q.obj, multiClusterController, "")
}

func (e *Engine) runtimeClassOf(spec *corev1.PodSpec) *nodev1.RuntimeClass {
	return e.runtimes[ptr.Deref(spec.RuntimeClassName, "")]
}

// queueBar returns what keeps every Workload of lq from being admitted.
func (e *Engine) queueBar(lq *localQueue) Cause {
	switch {
	case lq.name.Name == "":
		return warning(workload.ReasonInadmissible, `No queue is named: set the label %s, or ask for a LocalQueue "default" in namespace %q`, workload.QueueLabel, lq.name.Namespace)
	case lq.obj == nil:
		return warning(workload.ReasonInadmissible, "LocalQueue %q does not exist in namespace %q", lq.name.Name, lq.name.Namespace)
	case lq.obj.DeletionTimestamp != nil:
		return warning(workload.ReasonInadmissible, "LocalQueue %q is being deleted", lq.name.Name)
	}
	if state := lq.activity(); !state.Active {
		if state.Reason != ReasonStopped && lq.queue != nil && lq.queue.inactive.Reason == reasonCohortCycle {
			return warning(workload.ReasonPending, "%s", state.Message)
		}
		stopped := state.Reason == ReasonStopped || lq.queue != nil && lq.queue.inactive.Reason == ReasonStopped
		return Cause{Reason: workload.ReasonInadmissible, Message: state.Message, Warning: true, stopped: stopped}
	}
	if problem := e.namespaceProblem(lq.queue.obj.Spec.NamespaceSelector, lq.name.Namespace); problem != "" {
		return warning(workload.ReasonPending, "ClusterQueue %q does not accept namespace %q: %s", lq.queue.name, lq.name.Namespace, problem)
	}
	return Cause{}
}

func (e *Engine) namespaceProblem(wanted *metav1.LabelSelector, namespace string) string {
	if wanted == nil {
		return "it has no namespaceSelector, and {} would select all"
	}
	selector, err := metav1.LabelSelectorAsSelector(wanted)
	if err != nil {
		return fmt.Sprintf("its namespaceSelector is invalid: %v", err)
	}
	// A namespace that has not been seen yet would pass a NotIn that its labels fail.
	if set, known := e.namespaces[namespace]; !selector.Empty() && (!known || !selector.Matches(labels.Set(set))) {
		return fmt.Sprintf("its namespaceSelector asks for %s", selector)
	}
	return ""
}
