package jobkind_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/jobtest"
)

func TestEveryKindIsHandedToMultiKueueAndBack(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		if s.Compiled.GVK.Kind == "JAXJob" {
			if ops := s.Compiled.Read(s.New()).Delegate(); len(ops) > 0 {
				t.Errorf("its controller ignores managedBy, but it is handed over with %v", ops)
			}
			return
		}
		waiting := s.Waiting(t)
		field := s.Compiled.ManagedByPath.String()
		for named, want := range map[string]string{"": workload.MultiKueue, s.Compiled.OwnController(): workload.MultiKueue, "example.com/other": "example.com/other"} {
			doc := s.New()
			if named != "" {
				doc = jobtest.Edited(t, waiting, field+": "+named)
			}
			job := s.Compiled.Read(doc)
			doc = jobtest.Apply(t, doc, append(job.SuspendOnCreate(), job.Delegate()...)...)
			job = s.Read(doc)
			if s.Compiled.ManagedBy(doc.Object) != want || job.Delegated() != (want == workload.MultiKueue) || !job.Suspended || job.Check() != nil {
				t.Errorf("from %q: got %q, suspended %t, %v; want %q", named, s.Compiled.ManagedBy(doc.Object), job.Suspended, job.Check(), want)
			}
			asked := job.Request()
			s.Compiled.Strip(doc.Object)
			if s.Compiled.ManagedByPath.Get(doc.Object) != nil || cmp.Diff(s.Read(doc).Request(), asked) != "" {
				t.Errorf("from %q: the copy names a controller, or asks for something else: %v", named, doc)
			}
		}
	})
}

func TestEveryKindShowsNoPodsOnceItsCopyIsGone(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		job := s.Waiting(t)
		job = jobtest.Apply(t, job, s.Compiled.ReadBrief(job).SetSuspended(false)...)
		copied := job.DeepCopy()
		copied.Object["status"] = s.Status["ready"]
		job = jobtest.Apply(t, job, s.Compiled.MirrorStatus(job, copied, time.Now())...)
		if !s.Compiled.Read(job).Active || s.Compiled.MirrorStatus(job, copied, time.Now()) != nil {
			t.Fatalf("the job does not rest with the status of its copy: %v", job)
		}
		job = jobtest.Apply(t, job, s.Compiled.MirrorStatus(job, nil, time.Now())...)
		if s.Compiled.Read(job).Active || s.Compiled.MirrorStatus(job, nil, time.Now()) != nil {
			t.Errorf("the job does not come to rest without pods: %v", job)
		}
	})
}

func TestTheStatusOfABatchJobFollowsAsFarAsKubernetesLetsIt(t *testing.T) {
	const (
		running   = `spec: {suspend: false}`
		suspended = `{type: Suspended, status: "True"}`
		complete  = `{type: Complete, status: "True"}`
	)
	kind := batchKind(t)
	for name, c := range map[string]struct{ spec, here, there, want string }{
		"running":            {running, `{}`, `{active: 2, startTime: b}`, `{active: 2, startTime: b}`},
		"a second run":       {running, `{succeeded: 2, failed: 1, startTime: a}`, `{active: 4, failed: 2, startTime: b}`, `{active: 4, succeeded: 2, failed: 2, startTime: a}`},
		"not started here":   {`{}`, `{conditions: [` + suspended + `]}`, `{active: 2, startTime: b}`, `{conditions: [` + suspended + `]}`},
		"stopping":           {`{}`, `{active: 2, startTime: a}`, `{startTime: b}`, `{startTime: b}`},
		"ended before start": {`{}`, `{}`, `{conditions: [` + complete + `]}`, `{conditions: [` + complete + `]}`},
		"ended here":         {running, `{conditions: [` + complete + `]}`, `{active: 1}`, `{conditions: [` + complete + `]}`},
	} {
		job := jobWith(t, c.spec, "status: "+c.here)
		got := jobtest.Apply(t, job, kind.MirrorStatus(job, jobWith(t, running, "status: "+c.there), time.Now())...)
		if diff := cmp.Diff(jobWith(t, "status: "+c.want).Object["status"], got.Object["status"]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWhatIsLeftOutOfACopy(t *testing.T) {
	doc := jobWith(t, `spec: {ttlSecondsAfterFinished: 0, manualSelector: true, selector: {matchLabels: {a: b}}, later: 1,
  template: {metadata: {labels: {a: b, job-name: name, controller-uid: uid, batch.kubernetes.io/controller-uid: uid}}}}`)
	batchKind(t).Strip(doc.Object)
	if diff := cmp.Diff(jobWith(t, `spec: {later: 1, template: {metadata: {labels: {a: b}}}}`), doc); diff != "" {
		t.Errorf("Job (-want +got):\n%s", diff)
	}

	train := jobtest.SpecimenOf(t, "TrainJob")
	doc = jobtest.Edited(t, train.New(), "/spec/runtimePatches: [{manager: a.io/b}, {manager: kueue.x-k8s.io/manager}]")
	train.Compiled.Strip(doc.Object)
	if diff := cmp.Diff(jobtest.FromYAML[any](t, "[{manager: a.io/b}]"), jsondoc.At[any](doc.Object, "spec", "runtimePatches")); diff != "" {
		t.Errorf("TrainJob (-want +got):\n%s", diff)
	}
}

func TestARayServicePassesOnOnlyItsServeConfig(t *testing.T) {
	s := jobtest.SpecimenOf(t, "RayService")
	copied := jobtest.Edited(t, s.New(), "/spec/serveConfigV2: old")
	job := jobtest.Edited(t, copied, "/spec/serveConfigV2: new", "/spec/other: 1")
	if diff := cmp.Diff(jobtest.Edited(t, copied, "/spec/serveConfigV2: new"), jobtest.Apply(t, copied, s.Compiled.Forward(job, copied)...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	unstructured.RemoveNestedField(job.Object, "spec", "serveConfigV2")
	if got := jobtest.Apply(t, copied, s.Compiled.Forward(job, copied)...); jsondoc.At[any](got.Object, "spec", "serveConfigV2") != nil {
		t.Errorf("the copy keeps a field that was removed: %v", got)
	}
}

func TestPathsForWorkersMustBeInTheSpec(t *testing.T) {
	_, err := jobkind.Compile(&v1alpha1.JobKind{Spec: v1alpha1.JobKindSpec{
		Suspend: "/spec/suspend", ManagedBy: "/metadata/name", NotCopied: []v1alpha1.Path{"/spec", "/spec/roles/0/name"},
	}})
	if err == nil || strings.Count(err.Error(), "must be a field inside /spec") != 3 {
		t.Errorf("got %v, want all three paths named", err)
	}
}
