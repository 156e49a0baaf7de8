package conformance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// Samples are the example files in a project's Go module.
type Samples struct {
	// Program names the project to hack/tool.sh, and Folder is in its module.
	Program, Folder string
	// Kinds are those of the jobs to try. Beside has the kinds of the other objects in a job's file that it needs.
	Kinds, Beside []string
	// Later names pod sets that need not have pods, since those come only once others are ready or done. On this cluster
	// a sample that needs special nodes is never ready.
	Later []string
	// Added is as in Kind.
	Added []string
	// Unfit maps a part of a file's path to why its job cannot run on this cluster, queued or not.
	Unfit map[string]string
	// Elastic is a text by which the spec of a job, as Go prints it, shows that it scales itself. Sluice must refuse it
	// until it is marked as elastic.
	Elastic string
	// Edit, if set, changes each job first.
	Edit func(*unstructured.Unstructured)
}

// everything is a quota for each resource that any sample asks for.
const everything = "cpu=1M memory=1Pi ephemeral-storage=1Pi nvidia.com/gpu=1M google.com/tpu=1M"

// RunSamples queues each sample job in a namespace of its own. Each must be refused for a stated reason, or get pods that are
// just what it is charged for.
func RunSamples(t *testing.T, fleet *harness.Fleet, samples Samples) {
	t.Parallel()
	module, err := cluster.ModuleDir(t.Context(), samples.Program)
	if err != nil {
		t.Fatal(err)
	}
	folder, found := filepath.Join(module, samples.Folder), 0
	err = fs.WalkDir(os.DirFS(folder), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" || samples.unfit(path) {
			return err
		}
		text, err := os.ReadFile(filepath.Join(folder, path))
		if err != nil {
			return err
		}
		objects, err := cluster.Decode(string(text))
		for _, job := range objects {
			if slices.Contains(samples.Kinds, job.GetKind()) {
				found++
				t.Run(path, func(t *testing.T) { samples.try(Env{Env: fleet.ManagerSuite().Parallel(t)}, job, objects) })
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d samples in %s: %v", found, folder, err)
	}
}

func (s Samples) unfit(path string) bool {
	for part := range s.Unfit {
		if strings.Contains(path, part) {
			return true
		}
	}
	return false
}

func (s Samples) try(e Env, job *unstructured.Unstructured, file []*unstructured.Unstructured) {
	e.Queue("main", everything)
	for _, object := range file {
		if slices.Contains(s.Beside, object.GetKind()) {
			e.Must(e.apply(unplaced(object)))
		}
	}
	resource, _ := meta.UnsafeGuessKindToResource(job.GroupVersionKind())
	jobs := e.Objects(resource.Resource + "." + resource.Version + "." + resource.Group)
	job = queued(unplaced(job))
	if s.Edit != nil {
		s.Edit(job)
	}
	stored, err := jobs.Client.Create(e.Ctx, job, metav1.CreateOptions{})
	if s.Elastic != "" && strings.Contains(fmt.Sprint(job.Object["spec"]), s.Elastic) {
		if err == nil || !strings.Contains(err.Error(), harness.ElasticKey) {
			e.T.Fatalf("got %v, want a refusal that names the annotation", err)
		}
		job.SetAnnotations(labels.Merge(job.GetAnnotations(), labels.Set{harness.ElasticKey: "true"}))
		stored, err = jobs.Client.Create(e.Ctx, job, metav1.CreateOptions{})
	}
	e.Must(err)
	e.Eventually("the job's pods to equal its charge", func() error {
		workloads := e.OwnWorkloads()
		if len(workloads) != 1 || workloads[0].Status.Admission == nil {
			return fmt.Errorf("it has %d Workloads, or no admission", len(workloads))
		}
		return s.compare(workloads[0].Status.Admission.PodSetAssignments, e.Pods())
	})
	jobs.Delete(stored.GetName())
}

func unplaced(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	object.SetNamespace("")
	return object
}

func (s Samples) compare(assignments []kueue.PodSetAssignment, pods []corev1.Pod) (problem error) {
	if len(pods) == 0 {
		return errors.New("it has no pods")
	}
	requested := map[string]corev1.ResourceList{}
	counts := map[string]int32{}
	for _, pod := range pods {
		name := pod.Labels["kueue.x-k8s.io/podset"]
		if requested[name] == nil {
			requested[name] = corev1.ResourceList{}
		}
		add(requested[name], requestsOf(pod, s.Added))
		counts[name]++
	}
	for _, assignment := range assignments {
		name, charged := assignment.Name, corev1.ResourceList{}
		add(charged, assignment.ResourceUsage)
		later := counts[name] == 0 && slices.Contains(s.Later, name)
		if !later && (counts[name] != *assignment.Count || !equality.Semantic.DeepEqual(charged, requested[name])) {
			problem = errors.Join(problem, fmt.Errorf("pod set %s has %d pods that request %s, and is charged %s for %d",
				name, counts[name], spell(requested[name]), spell(charged), *assignment.Count))
		}
		delete(counts, name)
	}
	if len(counts) > 0 {
		problem = errors.Join(problem, fmt.Errorf("these pod sets have pods and no charge: %v", counts))
	}
	return problem
}
