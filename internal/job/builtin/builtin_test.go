package builtin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/jobtest"
	"github.com/sluice/sluice/test/samples"
)

func TestEveryKindHasASample(t *testing.T) {
	sampled := []string{"batch/job"}
	for _, sample := range samples.All() {
		sampled = append(sampled, sample.Framework)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(builtin.Frameworks())), slices.Sorted(slices.Values(sampled))); diff != "" {
		t.Error(diff)
	}
}

func TestPodSetsOfEveryKind(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		job := s.Read(s.FromTheFuture())
		if err := job.Check(); err != nil {
			t.Fatal(err)
		}
		var got []samples.PodSet
		for i, podSet := range job.Request().PodSets {
			spec, _ := jobkind.PodSpec(podSet.Template.Raw)
			got = append(got, samples.PodSet{Name: podSet.Name, Count: podSet.Count, CPU: spec.Containers[0].Resources.Requests.Cpu().String()})
			if picky := spec.NodeSelector["disk"] == "ssd"; picky != (i == 0) {
				t.Errorf("pod set %s has the node selector %v", podSet.Name, spec.NodeSelector)
			}
		}
		for i := range s.PodSets {
			s.PodSets[i].At = ""
		}
		if diff := cmp.Diff(s.PodSets, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestStatesOfEveryKind(t *testing.T) {
	type state struct {
		Outcome       string
		Active, Ready bool
	}
	wants := map[string]state{
		"new": {}, "stopped": {}, "starting": {Active: true}, "ready": {Active: true, Ready: true},
		"succeeded": {Outcome: workload.ReasonSucceeded}, "failed": {Outcome: workload.ReasonFailed},
	}
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		s.Status["new"] = nil
		for name, status := range s.Status {
			doc := s.New()
			doc.Object["status"] = status
			job := s.Read(jobtest.Apply(t, doc, s.Compiled.ReadBrief(doc).SetSuspended(false)...))
			if got := (state{job.Outcome, job.Active, job.PodsReady}); got != wants[name] || job.Unreadable != nil {
				t.Errorf("%s: got %+v (%v), want %+v", name, got, job.Unreadable, wants[name])
			}
			if strings.Contains(job.Message, "failed") != (name == "failed") {
				t.Errorf("%s: the message is %q", name, job.Message)
			}
		}
	})
}

func TestStartThenStopGivesBackTheSameJSONForEveryKind(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		rapid.Check(t, func(t *rapid.T) {
			before := s.Waiting(t)
			for _, podSet := range s.PodSets {
				for _, field := range []string{"nodeSelector", "tolerations"} {
					place := jsondoc.At[object](before.Object, jobtest.PointerTo(podSet.At)...)
					forms := []any{nil, jobtest.SomeKeys(t, field)}
					if field == "tolerations" {
						forms[1] = append([]corev1.Toleration{}, jobtest.SomeTolerations(t, field)...)
					}
					if form := rapid.IntRange(0, 2).Draw(t, field+" form"); place != nil && form < len(forms) {
						place[field] = forms[form]
					}
				}
			}
			if s.Kind() == "SparkApplication" && rapid.Bool().Draw(t, "shared selector") {
				jsondoc.At[object](before.Object, "spec")["nodeSelector"] = jobtest.SomeKeys(t, "shared")
			}
			before = jobtest.Apply(t, before, s.Compiled.ReadBrief(before).SetSuspended(true)...)
			added := map[string]jobkind.Injection{}
			started := s.Start(t, before, func(p jobkind.PodSet) jobkind.Injection {
				added[p.Name] = jobkind.Injection{
					Labels: jobtest.SomeKeys(t, "labels"), Annotations: jobtest.SomeKeys(t, "annotations"),
					NodeSelector: jobtest.SomeKeys(t, "selector"), Tolerations: jobtest.SomeTolerations(t, "tolerations"), Placed: rapid.Bool().Draw(t, "placed"),
				}
				added[p.Name].Labels["podset"] = p.Name // As in every real start.
				return added[p.Name]
			})
			for _, podSet := range s.PodSets {
				for key, value := range added[podSet.Name].NodeSelector {
					if jsondoc.At[string](started.Object, jobtest.PointerTo(podSet.At).Child("nodeSelector", key)...) != value {
						t.Fatalf("%s lacks the selector %s: %v", podSet.At, key, started)
					}
				}
			}
			if diff := cmp.Diff(s.Read(before).Request(), s.Read(started).Request()); diff != "" || s.Read(started).Suspended {
				t.Fatalf("the start changed the request, or left the job suspended: %s", diff)
			}
			if diff := cmp.Diff(before, s.Stop(t, started)); diff != "" {
				t.Fatalf("(-before +after):\n%s", diff)
			}
		})
	})
}

func TestNoKindSendsOrOverwritesWhatIsNotOurs(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		doc := s.Waiting(t)
		job := s.Read(doc)
		startOps, _, _ := job.Start(slices.Repeat([]jobkind.Injection{jobtest.InPool(job.PodSets[0])}, len(job.PodSets)))
		doc = jobtest.Apply(t, s.Start(t, doc, jobtest.InPool), job.SetSuspended(true)...)
		_, stopOps := s.Read(doc).NextStop()
		if sent := fmt.Sprint(startOps, stopOps); strings.Contains(sent, "invented") || !strings.Contains(sent, "pool") {
			t.Errorf("sent %s", sent)
		}
		_, _, err := job.Start(slices.Repeat([]jobkind.Injection{{NodeSelector: map[string]string{"disk": "hdd"}}}, len(job.PodSets)))
		jobtest.WantError(t, "Start", err, `nodeSelector[disk] is "ssd"`)
	})
}

func TestAStartByKueueIsTakenOverForEveryKind(t *testing.T) {
	jobtest.ForEveryKind(t, func(t *testing.T, s jobtest.Specimen) {
		before := s.Waiting(t)
		wl := &kueue.Workload{Spec: s.Read(before).Request()}
		wl.Status.Admission = new(kueue.Admission)
		workload.SetCondition(wl, workload.QuotaReserved, true, "Reserved", "", time.Now())
		running := s.Start(t, before, jobtest.InPool)
		running.SetAnnotations(nil)
		stopped := s.Stop(t, jobtest.Apply(t, running, s.Read(running).RecordKueueStart(wl)...))
		if text := fmt.Sprint(stopped); strings.Contains(text, "pool") || s.Read(stopped).Check() != nil {
			t.Errorf("stopped as %s (%v)", text, s.Read(stopped).Check())
		}
	})
}

// object is a decoded JSON object.
type object = map[string]any
