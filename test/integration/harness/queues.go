package harness

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// Resources parses amounts such as "cpu=2 memory=1Gi".
func Resources(amounts string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, field := range strings.Fields(amounts) {
		name, amount, _ := strings.Cut(field, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

// Queue creates a ClusterQueue with a quota of the flavor "default" and a LocalQueue,
// both of the given name, and waits until they are active.
func (e *Env) Queue(name, quota string, opts ...QueueOption) {
	e.T.Helper()
	flavor := &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: e.Name("default")}}
	if _, err := e.Kueue.ResourceFlavors().Create(e.Ctx, flavor, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		e.Must(err)
	}
	e.ClusterQueue(name, append([]QueueOption{e.Quota("default", quota)}, opts...)...)
	e.LocalQueue(name, name)
	e.Eventually("LocalQueue "+name+" to be active", func() error {
		queue := Get(e, e.Kueue.LocalQueues(e.Namespace), name)
		return Condition{Type: "Active", Status: metav1.ConditionTrue}.In(queue.Status.Conditions)
	})
}

// Flavor creates a ResourceFlavor and, if it has node labels, a node that has them.
func (e *Env) Flavor(name string, spec kueue.ResourceFlavorSpec) {
	e.T.Helper()
	if len(spec.NodeLabels) > 0 {
		if err := e.Cluster.AddNode(e.Ctx, e.Name(name), spec.NodeLabels); !apierrors.IsAlreadyExists(err) {
			e.Must(err)
		}
	}
	Create(e, e.Kueue.ResourceFlavors(), &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: e.Name(name)}, Spec: spec})
}

// ClusterQueue creates a ClusterQueue that is open to every namespace.
func (e *Env) ClusterQueue(name string, opts ...QueueOption) {
	e.T.Helper()
	Create(e, e.Kueue.ClusterQueues(), &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: e.Name(name)}, Spec: queueSpec(opts)})
}

// Cohort creates a Cohort from the options for quota, limits, fair sharing and,
// to name its parent, InCohort.
func (e *Env) Cohort(name string, opts ...QueueOption) {
	e.T.Helper()
	spec := queueSpec(opts)
	Create(e, e.Kueue.Cohorts(), &kueue.Cohort{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name(name)},
		Spec:       kueue.CohortSpec{ParentName: spec.CohortName, ResourceGroups: spec.ResourceGroups, FairSharing: spec.FairSharing},
	})
}

// LocalQueue creates a LocalQueue that leads to one of the test's ClusterQueues.
func (e *Env) LocalQueue(name, clusterQueue string) {
	e.T.Helper()
	Create(e, e.Kueue.LocalQueues(e.Namespace), &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       kueue.LocalQueueSpec{ClusterQueue: e.Name(clusterQueue)},
	})
}

// PriorityClass creates a WorkloadPriorityClass, for the job option Priority.
func (e *Env) PriorityClass(name string, value int32) {
	e.T.Helper()
	Create(e, e.Kueue.WorkloadPriorityClasses(), &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: e.Name(name)}, Value: value})
}

// QueueOption edits a new ClusterQueue. Any function of this type will do.
type QueueOption = func(*kueue.ClusterQueueSpec)

func queueSpec(opts []QueueOption) kueue.ClusterQueueSpec {
	spec := kueue.ClusterQueueSpec{NamespaceSelector: &metav1.LabelSelector{}}
	for _, opt := range opts {
		opt(&spec)
	}
	return spec
}

// Quota adds a flavor with nominal amounts such as "cpu=4 memory=1Gi". It joins the
// previous flavor's resource group if it has the same resources.
func (e *Env) Quota(flavor, amounts string) QueueOption {
	return func(spec *kueue.ClusterQueueSpec) {
		nominal := Resources(amounts)
		covered := slices.Sorted(maps.Keys(nominal))
		quotas := kueue.FlavorQuotas{Name: e.Name(flavor)}
		for _, name := range covered {
			quotas.Resources = append(quotas.Resources, kueue.ResourceQuota{Name: name, NominalQuota: nominal[name]})
		}
		if n := len(spec.ResourceGroups); n == 0 || !slices.Equal(spec.ResourceGroups[n-1].CoveredResources, covered) {
			spec.ResourceGroups = append(spec.ResourceGroups, kueue.ResourceGroup{CoveredResources: covered})
		}
		group := &spec.ResourceGroups[len(spec.ResourceGroups)-1]
		group.Flavors = append(group.Flavors, quotas)
	}
}

// BorrowingLimit limits the flavor that was added last.
func BorrowingLimit(amounts string) QueueOption {
	return limit(amounts, func(quota *kueue.ResourceQuota, amount *resource.Quantity) { quota.BorrowingLimit = amount })
}

// LendingLimit limits the flavor that was added last.
func LendingLimit(amounts string) QueueOption {
	return limit(amounts, func(quota *kueue.ResourceQuota, amount *resource.Quantity) { quota.LendingLimit = amount })
}

func limit(amounts string, set func(*kueue.ResourceQuota, *resource.Quantity)) QueueOption {
	return func(spec *kueue.ClusterQueueSpec) {
		group := spec.ResourceGroups[len(spec.ResourceGroups)-1]
		quotas := group.Flavors[len(group.Flavors)-1].Resources
		for name, amount := range Resources(amounts) {
			set(&quotas[slices.Index(group.CoveredResources, name)], &amount)
		}
	}
}

// InCohort puts the queue in one of the test's cohorts.
func (e *Env) InCohort(name string) QueueOption {
	return func(spec *kueue.ClusterQueueSpec) { spec.CohortName = e.Name(name) }
}

// Preemption sets whom the queue may preempt among its own Workloads and in its cohort.
func Preemption(within, reclaim kueue.PreemptionPolicy) QueueOption {
	return func(spec *kueue.ClusterQueueSpec) {
		spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: within, ReclaimWithinCohort: reclaim}
	}
}

// StrictFIFO makes a waiting Workload hold up those behind it.
func StrictFIFO(spec *kueue.ClusterQueueSpec) { spec.QueueingStrategy = kueue.StrictFIFO }
