package jobkind

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

func TestEveryKindButSparkIsHandedToMultiKueueAndBack(t *testing.T) {
	forEveryKind(t, func(t *testing.T, s specimen) {
		waiting := s.waiting(t)
		if s.kind.GVK.Kind == "SparkApplication" {
			wantError(t, "Check", s.read(edited(t, waiting, "/spec/managedBy: "+workload.MultiKueue)).Check(), "cannot be sent")
			return
		}
		field := s.kind.managedBy.String()
		for named, want := range map[string]string{"": workload.MultiKueue, s.kind.ownController: workload.MultiKueue, "example.com/other": "example.com/other"} {
			doc := s.New()
			if named != "" {
				doc = edited(t, waiting, field+": "+named)
			}
			job := s.kind.Read(doc)
			doc = apply(t, doc, append(job.Hold(), job.Delegate()...)...)
			if job = s.read(doc); s.kind.ManagedBy(doc.Object) != want || job.Delegated() != (want == workload.MultiKueue) || !job.Suspended || job.Check() != nil {
				t.Errorf("from %q: got %q, suspended %t, %v; want %q", named, s.kind.ManagedBy(doc.Object), job.Suspended, job.Check(), want)
			}
			asked := job.Request()
			s.kind.Strip(doc.Object)
			if s.kind.managedBy.get(doc.Object) != nil || cmp.Diff(s.read(doc).Request(), asked) != "" {
				t.Errorf("from %q: the copy names a controller, or asks for something else: %v", named, doc)
			}
		}
	})
}

func TestEveryKindShowsNoPodsOnceItsCopyIsGone(t *testing.T) {
	forEveryKind(t, func(t *testing.T, s specimen) {
		job := s.waiting(t)
		job = apply(t, job, s.kind.glance(job).SetSuspended(false)...)
		copied := job.DeepCopy()
		copied.Object["status"] = s.Status["ready"]
		if job = apply(t, job, s.kind.Mirror(job, copied)...); !s.kind.Read(job).Active || s.kind.Mirror(job, copied) != nil {
			t.Fatalf("the job does not rest with the status of its copy: %v", job)
		}
		if job = apply(t, job, s.kind.Mirror(job, nil)...); s.kind.Read(job).Active || s.kind.Mirror(job, nil) != nil {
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
		got := apply(t, job, kind.Mirror(job, jobWith(t, running, "status: "+c.there))...)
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

	train := specimenOf(t, "TrainJob")
	doc = edited(t, train.New(), "/spec/runtimePatches: [{manager: a.io/b}, {manager: kueue.x-k8s.io/manager}]")
	train.kind.Strip(doc.Object)
	if diff := cmp.Diff(fromYAML[any](t, "[{manager: a.io/b}]"), jsondoc.At[any](doc.Object, "spec", "runtimePatches")); diff != "" {
		t.Errorf("TrainJob (-want +got):\n%s", diff)
	}
}

func TestARayServicePassesOnOnlyItsServeConfig(t *testing.T) {
	s := specimenOf(t, "RayService")
	copied := edited(t, s.New(), "/spec/serveConfigV2: old")
	job := edited(t, copied, "/spec/serveConfigV2: new", "/spec/other: 1")
	if diff := cmp.Diff(edited(t, copied, "/spec/serveConfigV2: new"), apply(t, copied, s.kind.Forward(job, copied)...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	unstructured.RemoveNestedField(job.Object, "spec", "serveConfigV2")
	if got := apply(t, copied, s.kind.Forward(job, copied)...); jsondoc.At[any](got.Object, "spec", "serveConfigV2") != nil {
		t.Errorf("the copy keeps a field that was removed: %v", got)
	}
}

func TestPathsForWorkersMustBeInTheSpec(t *testing.T) {
	_, err := Compile(&v1alpha1.JobKind{Spec: v1alpha1.JobKindSpec{
		Suspend: "/spec/suspend", ManagedBy: "/metadata/name", NotCopied: []v1alpha1.Path{"/spec", "/spec/roles/0/name"},
	}})
	if err == nil || strings.Count(err.Error(), "must be a field inside /spec") != 3 {
		t.Errorf("got %v, want all three paths named", err)
	}
}
