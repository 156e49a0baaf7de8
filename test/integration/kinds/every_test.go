package kinds

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

// withoutUser returns annotations without the record of who submitted the job, which the webhook adds.
func withoutUser(annotations map[string]string) map[string]string {
	delete(annotations, "sluice.dev/user")
	if len(annotations) == 0 {
		return nil
	}
	return annotations
}

// content is all that a job's author wrote.
func content(job *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(job.Object)
	fields["metadata"] = map[string]any{"labels": job.GetLabels(), "annotations": withoutUser(job.GetAnnotations()), "finalizers": job.GetFinalizers()}
	delete(fields, "status")
	return fields
}

func child(parent any, key string) (value any, present bool) {
	if list, isList := parent.([]any); isList {
		if i, _ := strconv.Atoi(key); i < len(list) {
			return list[i], true
		}
	}
	fields, _ := parent.(map[string]any)
	value, present = fields[key]
	return value, present
}

// lost returns an error that names a value of want which got does not have in the same place.
func lost(path string, want, got any) error {
	children, isParent := want.(map[string]any)
	if list, isList := want.([]any); isList {
		children, isParent = map[string]any{}, true
		for i, item := range list {
			children[strconv.Itoa(i)] = item
		}
	}
	if !isParent && want != got {
		return fmt.Errorf("%s was %v and is %v", path, want, got)
	}
	for key, value := range children {
		kept, present := child(got, key)
		if !present {
			return fmt.Errorf("%s/%s is gone", path, key)
		}
		if err := lost(path+"/"+key, value, kept); err != nil {
			return err
		}
	}
	return nil
}

// wantStarted waits until the job runs with all that was sent, and each pod set on its own flavor.
func (e env) wantStarted(sent *unstructured.Unstructured) {
	e.T.Helper()
	job := e.wantSuspended(false)
	e.Must(lost("", sent.Object, job.Object))
	flavor := map[string]any{"pool": "fast", "disk": "ssd"}
	for _, podSet := range e.PodSets {
		var value any = job.Object
		for _, key := range strings.Split(podSet.At+"/nodeSelector", "/")[1:] {
			value, _ = child(value, key)
		}
		e.Must(harness.Differ(value, any(flavor)))
		flavor = map[string]any{"pool": "slow", "disk": "hdd"}
	}
}

func TestAJobLosesNothingFromTheWebhookToItsSecondStart(t *testing.T) {
	forEveryKind(t, func(e env) {
		sent := e.FromTheFuture()
		sent.SetLabels(map[string]string{harness.QueueLabel: "main", "team": "vision", "private": "yes"})
		sent.SetFinalizers([]string{"example.com/other"})
		waiting := sent.DeepCopy()
		for _, path := range switchesOf(waiting) {
			e.Must(unstructured.SetNestedField(waiting.Object, true, path...))
		}

		created := e.create(sent)
		e.Must(harness.Differ(content(created), content(waiting)))
		wl := e.workload()
		e.Must(harness.Differ(wl.Labels, map[string]string{"team": "vision", "kueue.x-k8s.io/job-uid": string(created.GetUID())}))
		e.wantStarted(sent)
		e.report(e.Status["ready"])
		e.wantCondition("PodsReady", metav1.ConditionTrue, "")

		e.setActive(false)
		e.wantSuspended(true)
		e.Settle()
		e.wantCondition("QuotaReserved", metav1.ConditionTrue, "")
		e.report(e.Status["stopped"])
		e.wantCondition("QuotaReserved", metav1.ConditionFalse, "")
		e.Must(harness.Differ(content(e.get()), content(waiting)))

		e.setActive(true)
		e.wantStarted(sent)
		e.Must(harness.Differ(e.workload().UID, wl.UID))
		if status, ends := e.Status["failed"]; ends {
			e.report(status)
			e.wantCondition("Finished", metav1.ConditionTrue, "Failed")
		}
	})
}

func TestAJobAdoptsAPrebuiltWorkload(t *testing.T) {
	forEveryKind(t, func(e env) {
		// The Workload of a first job, which waits in a queue that does not exist, is the model.
		model := e.New()
		model.SetLabels(map[string]string{harness.QueueLabel: "nowhere"})
		e.create(model)
		made := e.workload()
		e.Must(e.jobs.Delete(e.Ctx, "job", metav1.DeleteOptions{}))
		_ = e.Workloads.Delete(e.Ctx, made.Name, metav1.DeleteOptions{}) // The garbage collector may have been quicker.
		harness.WantGone(e.Env, e.Workloads, made.Name)

		made.Spec.QueueName = "main"
		prebuilt := harness.Create(e.Env, e.Workloads, &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: "prebuilt"}, Spec: made.Spec})
		sent := e.New()
		sent.SetLabels(map[string]string{harness.QueueLabel: "main", "kueue.x-k8s.io/prebuilt-workload-name": "prebuilt"})
		job := e.create(sent)
		e.wantStarted(sent)
		if wl := e.workload(); wl.UID != prebuilt.UID || !metav1.IsControlledBy(&wl, job) {
			e.T.Errorf("the Workload is %v", wl.ObjectMeta)
		}
	})
}
