package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
)

const (
	quotaReserved = "QuotaReserved"
	admitted      = "Admitted"
	evicted       = "Evicted"
	finished      = "Finished"
)

// scope chooses the objects that are checked.
type scope func(namespace, name string) bool

// world is what was stored at one moment.
type world struct {
	jobs          map[cache.ObjectName]*batchv1.Job
	limitRanges   map[cache.ObjectName]*corev1.LimitRange
	workloads     map[cache.ObjectName]*kueue.Workload
	localQueues   map[cache.ObjectName]*kueue.LocalQueue
	clusterQueues map[string]*kueue.ClusterQueue
	cohorts       map[string]*kueue.Cohort
	flavors       map[string]*kueue.ResourceFlavor
	// livePods are by the namespace and name of their Workload. They are known only for the final world.
	livePods map[string][]*corev1.Pod
	// site is nil unless the nodes of a TopologyFlavor are being checked.
	site *site
}

// check returns what went wrong on the way, and what is wrong at the end.
func check(changes []change, ours scope) error {
	w, problem := replay(changes, ours)
	for _, queue := range w.clusterQueues {
		if ours("", queue.Name) {
			problem = errors.Join(problem, w.checkClusterQueueStatus(queue))
		}
	}
	for _, queue := range w.localQueues {
		if ours(queue.Namespace, queue.Name) {
			problem = errors.Join(problem, w.checkLocalQueueStatus(queue))
		}
	}
	for _, workload := range w.workloads {
		if ours(workload.Namespace, workload.Name) && waits(workload) {
			problem = errors.Join(problem, checkCause(workload), w.checkDoesNotFit(workload))
		}
	}
	return problem
}

// replay checks each reservation and each start against the world of its moment,
// and returns the final world.
func replay(changes []change, ours scope) (w *world, problem error) {
	w = &world{
		jobs:          map[cache.ObjectName]*batchv1.Job{},
		limitRanges:   map[cache.ObjectName]*corev1.LimitRange{},
		workloads:     map[cache.ObjectName]*kueue.Workload{},
		localQueues:   map[cache.ObjectName]*kueue.LocalQueue{},
		clusterQueues: map[string]*kueue.ClusterQueue{},
		cohorts:       map[string]*kueue.Cohort{},
		flavors:       map[string]*kueue.ResourceFlavor{},
	}
	pods := map[cache.ObjectName]*corev1.Pod{}
	for _, c := range changes {
		key := cache.MetaObjectToName(c.object)
		checked := !c.deleted && ours(key.Namespace, key.Name)
		switch object := c.object.(type) {
		case *batchv1.Job:
			if before := w.jobs[key]; checked && before != nil && suspended(before) && !suspended(object) {
				problem = errors.Join(problem, w.checkStart(object))
			}
			store(w.jobs, key, object, c.deleted)
		case *kueue.Workload:
			if before := w.workloads[key]; checked && holdsQuota(object) && (before == nil || !holdsQuota(before)) {
				problem = errors.Join(problem, w.checkReservation(object))
			}
			store(w.workloads, key, object, c.deleted)
		case *corev1.Pod:
			store(pods, key, object, c.deleted || !stillCounts(object))
		case *corev1.LimitRange:
			store(w.limitRanges, key, object, c.deleted)
		case *kueue.LocalQueue:
			store(w.localQueues, key, object, c.deleted)
		case *kueue.ClusterQueue:
			store(w.clusterQueues, key.Name, object, c.deleted)
		case *kueue.Cohort:
			store(w.cohorts, key.Name, object, c.deleted)
		case *kueue.ResourceFlavor:
			store(w.flavors, key.Name, object, c.deleted)
		}
	}
	w.livePods = map[string][]*corev1.Pod{}
	for _, pod := range pods {
		name := pod.Namespace + "/" + pod.Annotations[workloadAnnotation]
		w.livePods[name] = append(w.livePods[name], pod)
	}
	return w, problem
}

func store[K comparable, V any](objects map[K]V, key K, object V, deleted bool) {
	if deleted {
		delete(objects, key)
	} else {
		objects[key] = object
	}
}

func is(workload *kueue.Workload, condition string) bool {
	return meta.IsStatusConditionTrue(workload.Status.Conditions, condition)
}

func holdsQuota(workload *kueue.Workload) bool {
	return is(workload, quotaReserved) && !is(workload, finished)
}

func (w *world) checkReservation(workload *kueue.Workload) (problem error) {
	queue := workload.Status.Admission.ClusterQueue
	for of, amount := range w.addedBy(workload) {
		if free := w.tree(of).free(node{name: queue}); amount > free {
			problem = errors.Join(problem, fmt.Errorf("over quota: at version %s, Workload %s reserved %s in %s, which had %s free",
				workload.ResourceVersion, workload.Name, of.format(amount), queue, of.format(free)))
		}
	}
	return problem
}

func (w *world) checkStart(job *batchv1.Job) error {
	if unsuspendedByTest(job) {
		return nil
	}
	for _, workload := range w.workloads {
		// A child is started by its parent's controller, under the parent's Workload.
		sameOwner := slices.ContainsFunc(job.OwnerReferences, func(parent metav1.OwnerReference) bool {
			return ownedBy(workload, &metav1.ObjectMeta{UID: parent.UID})
		})
		// The Jobs of a TrainJob are its grandchildren.
		descends := len(job.OwnerReferences) > 0 && job.Namespace == workload.Namespace && job.Spec.Template.Annotations["kueue.x-k8s.io/workload"] == workload.Name
		if (ownedBy(workload, job) || sameOwner || descends) && holdsQuota(workload) && is(workload, admitted) {
			return nil
		}
	}
	return fmt.Errorf("at version %s, the operator started Job %s without an admitted Workload", job.ResourceVersion, job.Name)
}

func unsuspendedByTest(job *batchv1.Job) bool {
	for _, entry := range job.ManagedFields {
		var fields struct {
			Spec map[string]any `json:"f:spec"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil || fields.Spec["f:suspend"] == nil {
			continue
		}
		return entry.Manager == cluster.UserAgent || strings.HasPrefix(entry.Manager, "kubectl")
	}
	return false
}

func (w *world) checkClusterQueueStatus(queue *kueue.ClusterQueue) error {
	return w.checkStatus("ClusterQueue "+queue.Name, queue, totalsOf(queue.Status.FlavorsReservation), totalsOf(queue.Status.FlavorsUsage),
		func(*kueue.Workload) bool { return true })
}

func (w *world) checkLocalQueueStatus(queue *kueue.LocalQueue) error {
	parent := w.clusterQueues[queue.Spec.ClusterQueue]
	if parent == nil {
		return nil
	}
	totals := func(flavors []kueue.LocalQueueFlavorUsage) amounts {
		sum := amounts{}
		for _, flavor := range flavors {
			for _, usage := range flavor.Resources {
				sum[flavorResource{flavor.Name, usage.Name}] = number(usage.Name, usage.Total)
			}
		}
		return sum
	}
	return w.checkStatus("LocalQueue "+queue.Name, parent, totals(queue.Status.FlavorsReservation), totals(queue.Status.FlavorsUsage),
		func(workload *kueue.Workload) bool {
			return workload.Namespace == queue.Namespace && workload.Spec.QueueName == queue.Name
		})
}

// checkStatus compares reported totals with those of a ClusterQueue's chosen Workloads.
func (w *world) checkStatus(who string, queue *kueue.ClusterQueue, reservation, usage amounts, chosen func(*kueue.Workload) bool) (problem error) {
	wantReservation := w.usage(queue.Name, chosen)
	wantUsage := w.usage(queue.Name, func(workload *kueue.Workload) bool { return chosen(workload) && is(workload, admitted) })
	for of := range quotas(queue.Spec.ResourceGroups) {
		if reservation[of] != wantReservation[of] || usage[of] != wantUsage[of] {
			problem = errors.Join(problem, fmt.Errorf("%s reports %s reserved and %s admitted, but its Workloads have %s and %s", who,
				of.format(reservation[of]), of.format(usage[of]), of.format(wantReservation[of]), of.format(wantUsage[of])))
		}
	}
	return problem
}
