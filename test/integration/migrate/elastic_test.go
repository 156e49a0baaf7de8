package migrate

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/plugin/migrate"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestElasticJobsThatKueueHasGrownAreResizedAndRestored(t *testing.T) {
	s := newStage(t, cluster.Options{Bare: true})
	s.installKueue()
	s.storeGrownJob("whole", true)
	s.storeGrownJob("tidied", false)
	migration, err := migrate.Plan(s.Ctx, migrate.Options{Cluster: s.Cluster.Config, KueueNamespace: kueueNamespace, Manifests: s.manifests, Image: "sluice:test", Timeout: patience})
	s.Must(err)
	s.Must(migration.Apply(s.Ctx, func(step migrate.Step) {
		if step.Name == "add-webhooks" {
			s.startOperator()
		}
	}))

	// Only the first slice tells that the node selector was not the job's own.
	for name, selectors := range map[string]int{"whole": 0, "tidied": 1} {
		pods := batchv1.JobNameLabel + "=" + name
		two := s.WantSize(pods, 2, 0)
		s.Scale(name, 1)
		one := s.WantSize(pods, 1, 0)
		s.WantSurvivors(two, one)
		s.Scale(name, 2)
		s.WantSurvivors(one, s.WantSize(pods, 2, 0))

		current := s.WorkloadOf(name).Name
		s.setActive(current, false)
		s.Eventually("Job "+name+" to be restored", func() error {
			template := harness.Get(s.Env, s.Jobs, name).Spec.Template
			return harness.Differ([]any{len(template.Spec.NodeSelector), len(template.Annotations), template.Labels[prefix+"podset"]}, []any{selectors, 0, ""})
		})
		s.setActive(current, true)
		s.WantSize(pods, 2, 0)
	}
}

// storeGrownJob stores an elastic Job that Kueue has started with one pod, and grown to two. Kueue makes the second slice from the
// running Job, so its template has all that the start has added.
func (s stage) storeGrownJob(name string, keepFirstSlice bool) {
	s.T.Helper()
	job, first := harness.NewJob(name, "main", harness.Elastic(2, 0)), name+"-1"
	job.Spec.Template.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: harness.ElasticKey}}
	original := *job.Spec.Template.DeepCopy()
	started(first)(&job.Spec.Template)
	job.Spec.Template.Annotations[prefix+"workload-slice-name"] = first
	stored, err := s.Jobs.Create(s.Ctx, job, metav1.CreateOptions{})
	s.Must(err)
	slice := func(number int32, template corev1.PodTemplateSpec) {
		meta := metav1.ObjectMeta{
			Name: fmt.Sprint(name, "-", number), Labels: map[string]string{prefix + "job-uid": string(stored.UID)},
			Annotations:     map[string]string{harness.ElasticKey: "true", prefix + "workload-slice-name": first},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(stored, batchv1.SchemeGroupVersion.WithKind("Job"))},
		}
		if number > 1 {
			meta.Annotations[prefix+"workload-slice-replacement-for"] = s.Namespace + "/" + first
		}
		s.storeWorkload(meta, "main", template, number, fmt.Sprint(number))
	}
	if keepFirstSlice {
		slice(1, original)
		s.applyStatus(first, "conditions: [{type: Finished, status: 'True', reason: WorkloadSliceReplaced, message: '', lastTransitionTime: '2026-01-02T03:04:05Z'}]")
	}
	slice(2, job.Spec.Template)
}
