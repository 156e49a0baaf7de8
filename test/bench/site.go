package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

const (
	siteTeams, siteUsers, queuesPerCohort = 5, 40, 10
	siteGPU                               = "nvidia.com/gpu"
)

var (
	siteGPUFlavors = []string{"a100", "h100"}
	sitePriorities = []string{"low", "normal", "high"}
)

// site makes the queues, jobs and past of a cluster that several teams share. The same seed gives the same objects.
type site struct {
	random *rand.Rand
	// queues and jobs count what has been made.
	queues, jobs int
}

func newSite(seed uint64) *site { return &site{random: rand.New(rand.NewPCG(seed, 0))} }

func oneOf[T any](s *site, choices ...T) T { return choices[s.random.IntN(len(choices))] }

// teamOf returns the namespace of a queue. The first team has half of all queues.
func teamOf(queue int) string {
	if queue%2 == 0 {
		return teamName(0)
	}
	return teamName(1 + queue/2%(siteTeams-1))
}

func teamName(i int) string     { return fmt.Sprint("team-", i) }
func userName(i int) string     { return fmt.Sprintf("researcher-%d@example.com", i) }
func cohortOf(queue int) string { return fmt.Sprint("cohort-", queue/queuesPerCohort) }

func kueueKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: kueue.SchemeGroupVersion.String(), Kind: kind}
}

// siteFlavorsAndClasses are what all queues and jobs name.
func siteFlavorsAndClasses() (flavors []*kueue.ResourceFlavor, classes []*kueue.WorkloadPriorityClass) {
	for _, name := range append([]string{"cpus"}, siteGPUFlavors...) {
		flavors = append(flavors, &kueue.ResourceFlavor{TypeMeta: kueueKind("ResourceFlavor"), ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	for i, name := range sitePriorities {
		classes = append(classes, &kueue.WorkloadPriorityClass{TypeMeta: kueueKind("WorkloadPriorityClass"), ObjectMeta: metav1.ObjectMeta{Name: name}, Value: int32(100 * i)})
	}
	return flavors, classes
}

func gibibytes(count int) resource.Quantity {
	return *resource.NewQuantity(int64(count)<<30, resource.BinarySI)
}

// nextQueue returns a ClusterQueue and a LocalQueue of one name.
func (s *site) nextQueue() (*kueue.ClusterQueue, *kueue.LocalQueue) {
	name, team, cores := queueName(s.queues), teamOf(s.queues), oneOf(s, 64, 96, 128)
	gpus := kueue.ResourceGroup{CoveredResources: []corev1.ResourceName{siteGPU}}
	for _, flavor := range siteGPUFlavors {
		gpus.Flavors = append(gpus.Flavors, kueue.FlavorQuotas{Name: flavor, Resources: []kueue.ResourceQuota{{Name: siteGPU, NominalQuota: cpus(oneOf(s, 4, 8, 16))}}})
	}
	cq := &kueue.ClusterQueue{TypeMeta: kueueKind("ClusterQueue"), ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{
		CohortName: cohortOf(s.queues), NamespaceSelector: &metav1.LabelSelector{},
		ResourceGroups: []kueue.ResourceGroup{gpus, {
			CoveredResources: []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory},
			Flavors: []kueue.FlavorQuotas{{Name: "cpus", Resources: []kueue.ResourceQuota{
				{Name: corev1.ResourceCPU, NominalQuota: cpus(cores)}, {Name: corev1.ResourceMemory, NominalQuota: gibibytes(8 * cores)},
			}}},
		}},
	}}
	s.queues++
	return cq, &kueue.LocalQueue{TypeMeta: kueueKind("LocalQueue"), ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: name}, Spec: kueue.LocalQueueSpec{ClusterQueue: name}}
}

// nextJob returns a Job for a queue. It fits that queue once nothing else runs there.
func (s *site) nextJob(queue int) *batchv1.Job {
	job := newJob(s.jobs, queueName(queue))
	s.jobs++
	job.TypeMeta, job.Namespace = metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, teamOf(queue)
	job.Labels[workload.PriorityClassLabel] = oneOf(s, sitePriorities...)
	job.Labels[workload.MaxExecTimeLabel] = strconv.Itoa(60 * (60 + s.random.IntN(420)))
	pods, cores := oneOf(s, 1, 1, 2, 4), oneOf(s, 4, 8, 12, 16)
	job.Spec.Parallelism, job.Spec.Completions = new(int32(pods)), new(int32(pods))
	resources := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: cpus(cores), corev1.ResourceMemory: gibibytes(cores * oneOf(s, 2, 4, 8))}}
	if gpus := oneOf(s, 0, 1, 4/pods); gpus > 0 {
		resources.Limits = corev1.ResourceList{siteGPU: cpus(gpus)}
	}
	job.Spec.Template.Spec.Containers[0].Resources = resources
	return job
}

// manifests returns a file of that many new queues and Jobs, with all that they name.
func (s *site) manifests(queues, jobs int) ([]byte, error) {
	var objects []any
	flavors, classes := siteFlavorsAndClasses()
	for _, flavor := range flavors {
		objects = append(objects, flavor)
	}
	for _, class := range classes {
		objects = append(objects, class)
	}
	for range queues {
		cq, lq := s.nextQueue()
		objects = append(objects, cq, lq)
	}
	for range jobs {
		objects = append(objects, s.nextJob(s.random.IntN(s.queues)))
	}
	return asYAML(objects)
}

func asYAML(objects []any) (file []byte, _ error) {
	for _, obj := range objects {
		text, err := yaml.Marshal(obj)
		if err != nil {
			return nil, err
		}
		file = fmt.Appendf(file, "---\n%s", text)
	}
	return file, nil
}
