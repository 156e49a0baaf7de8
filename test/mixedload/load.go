// Package mixedload generates, from a seed, the backlog of a busy GPU cluster: eight queues of one cohort share 512 GPUs, and
// the jobs have mixed sizes and each a time limit of its own.
package mixedload

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
)

// Features are what the queues use.
type Features struct{ Backfill, FairSharing, Preemption, Topology, Budgets bool }

// All has every feature.
var All = Features{Backfill: true, FairSharing: true, Preemption: true, Topology: true, Budgets: true}

// Variant is a set of features with a name.
type Variant struct {
	Name string
	Features
}

// Variants has no feature, each one alone, and all together.
var Variants = []Variant{
	{"plain", Features{}}, {"backfill", Features{Backfill: true}}, {"fair", Features{FairSharing: true}}, {"preemption", Features{Preemption: true}},
	{"topology", Features{Topology: true}}, {"budgets", Features{Budgets: true}}, {"all", All},
}

// Now is a time at which all jobs have been submitted.
var Now = time.Date(2026, 3, 10, 9, 0, 0, 0, time.UTC)

const (
	// Namespace has the LocalQueues and the jobs.
	Namespace = "default"

	gpu          = corev1.ResourceName("nvidia.com/gpu")
	rackLabel    = "example.com/rack"
	flavor       = "gpus"
	queues       = 8
	nodes        = 64
	nodesPerRack = 8
	gpusPerNode  = 8
	// monthlyHours is about two thirds of what a queue's own quota could run, so it holds up the busier queues of a large load.
	monthlyHours = 30_000
)

// Load is a cluster and the jobs that wait in it.
type Load struct {
	Features
	jobs []job
}

type job struct {
	name, queue    string
	uid            types.UID
	gpus, priority int32
	limitSeconds   int32
}

// New returns that many jobs. They are the same for all features.
func New(seed uint64, jobs int, features Features) Load {
	random, load := rand.New(rand.NewPCG(seed, 0)), Load{Features: features}
	// The weights are percentages. Some queues are much busier than others, so that they borrow.
	draw := func(weights ...int) (i int32) {
		for left := random.IntN(100); left >= weights[i]; i++ {
			left -= weights[i]
		}
		return i
	}
	for i := range jobs {
		load.jobs = append(load.jobs, job{
			name: fmt.Sprintf("job-%05d", i), queue: queueName(int(draw(22, 18, 15, 12, 11, 9, 7, 6))),
			uid:  types.UID(fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())),
			gpus: 1 << draw(35, 15, 15, 15, 10, 6, 4), priority: draw(30, 60, 10), limitSeconds: 10*60 + random.Int32N(470*60+1),
		})
	}
	return load
}

func queueName(i int) string { return fmt.Sprint("team-", i) }

func kind(name string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: kueue.SchemeGroupVersion.String(), Kind: name}
}

// Queues returns all objects that the engine reads but the nodes and the jobs.
func (l Load) Queues() []metav1.Object {
	gpus := &kueue.ResourceFlavor{TypeMeta: kind("ResourceFlavor"), ObjectMeta: metav1.ObjectMeta{Name: flavor}}
	objects := []metav1.Object{gpus}
	if l.Topology {
		gpus.Spec.TopologyName, gpus.Spec.NodeLabels = "racks", map[string]string{"example.com/pool": flavor}
		objects = append(objects, &kueue.Topology{TypeMeta: kind("Topology"), ObjectMeta: metav1.ObjectMeta{Name: "racks"}, Spec: kueue.TopologySpec{
			Levels: []kueue.TopologyLevel{{NodeLabel: rackLabel}, {NodeLabel: corev1.LabelHostname}},
		}})
	}
	for i := range queues {
		name := queueName(i)
		objects = append(objects,
			&kueue.ClusterQueue{TypeMeta: kind("ClusterQueue"), ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: l.queueSpec()},
			&kueue.LocalQueue{TypeMeta: kind("LocalQueue"), ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}, Spec: kueue.LocalQueueSpec{ClusterQueue: name}})
		policy := &sluice.QueuePolicy{
			TypeMeta: metav1.TypeMeta{APIVersion: sluice.SchemeGroupVersion.String(), Kind: "QueuePolicy"}, ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: sluice.QueuePolicySpec{Backfill: l.Backfill},
		}
		if l.Budgets {
			policy.Spec.Budgets = []sluice.Budget{{Per: sluice.PerClusterQueue, Resource: gpu, Hours: monthlyHours}}
		}
		if l.Backfill || l.Budgets {
			objects = append(objects, policy)
		}
	}
	return objects
}

func className(priority int32) string { return fmt.Sprint("priority-", priority) }

func (l Load) queueSpec() kueue.ClusterQueueSpec {
	group := kueue.ResourceGroup{CoveredResources: []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, gpu}, Flavors: []kueue.FlavorQuotas{{Name: flavor}}}
	nominal := withGPUs(nodes * gpusPerNode / queues)
	for _, name := range group.CoveredResources {
		group.Flavors[0].Resources = append(group.Flavors[0].Resources, kueue.ResourceQuota{Name: name, NominalQuota: nominal[name]})
	}
	spec := kueue.ClusterQueueSpec{CohortName: "all", NamespaceSelector: &metav1.LabelSelector{}, ResourceGroups: kueue.ResourceGroups{group}}
	if l.Preemption {
		spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptLowerPriority, ReclaimWithinCohort: kueue.PreemptAny}
	}
	return spec
}

// withGPUs returns that many, with the CPUs and the memory that go with them.
func withGPUs(count int32) corev1.ResourceList {
	n := int64(count)
	return corev1.ResourceList{
		gpu: *resource.NewQuantity(n, resource.DecimalSI), corev1.ResourceCPU: *resource.NewQuantity(8*n, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(64*n<<30, resource.BinarySI),
	}
}

// Nodes returns none without a Topology.
func (l Load) Nodes() (all []*corev1.Node) {
	for i := 0; l.Topology && i < nodes; i++ {
		name, allocatable := fmt.Sprintf("node-%02d", i), withGPUs(gpusPerNode)
		allocatable[corev1.ResourcePods] = resource.MustParse("110")
		all = append(all, &corev1.Node{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
				"example.com/pool": flavor, rackLabel: fmt.Sprint("rack-", i/nodesPerRack), corev1.LabelHostname: name,
			}},
			Status: corev1.NodeStatus{Allocatable: allocatable, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
	}
	return all
}

func (j job) pods() int32 { return max(j.gpus/gpusPerNode, 1) }

// template differs for each job, as real ones do.
func (j job) template() corev1.PodTemplateSpec {
	amounts := withGPUs(j.gpus / j.pods())
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
		Name: "train", Image: "example.com/train:1", Args: []string{"--run", j.name}, Resources: corev1.ResourceRequirements{Requests: amounts, Limits: amounts},
	}}}}
}

// needsRack is true for the jobs of several pods, if there is a Topology.
func (l Load) needsRack(j job) bool { return l.Topology && j.pods() > 1 }

// Workloads returns those of the jobs, which were submitted a second apart.
func (l Load) Workloads() (all []*kueue.Workload) {
	for i, j := range l.jobs {
		template, _ := json.Marshal(j.template()) // It has no value that JSON lacks.
		podSet := kueue.PodSet{Name: "main", Count: j.pods(), Template: runtime.RawExtension{Raw: template}}
		if l.needsRack(j) {
			podSet.TopologyRequest = &kueue.PodSetTopologyRequest{Required: rackLabel}
		}
		all = append(all, &kueue.Workload{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: j.name, UID: j.uid, CreationTimestamp: metav1.NewTime(Now.Add(time.Duration(i-len(l.jobs)) * time.Second))},
			Spec:       kueue.WorkloadSpec{QueueName: j.queue, Priority: &j.priority, MaximumExecutionTimeSeconds: &j.limitSeconds, PodSets: []kueue.PodSet{podSet}},
		})
	}
	return all
}
