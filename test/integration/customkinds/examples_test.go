package customkinds

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestTheGuideLeadsToAQueuedJob(t *testing.T) {
	e := suite.Parallel(t)
	guide := read(e, "docs/custom-kinds.md")
	for _, file := range []string{"widget-role.yaml", "widget-kind.yaml"} {
		if !strings.Contains(guide, read(e, examples+file)) {
			t.Errorf("the guide does not show %s as it is", file)
		}
	}
	e.Apply("manifests/examples/queues.yaml")
	for _, file := range []string{"widget-crd.yaml", "widget-role.yaml", "widget-kind.yaml"} {
		e.Apply(examples + file)
	}
	kubectl(e, "wait", "--for=condition=Active", "jobkind/widgets.example.com")
	e.Eventually("kubectl to discover the kind", func() error {
		_, err := e.Cluster.Kubectl(e.Ctx, "apply", "--namespace", e.Namespace, "--filename", examples+"widget.yaml")
		return err
	})

	w := widgetsIn(e, "example.com")
	w.wantPaused("sample", false)
	first := e.WantCondition(w.Workload("sample"), is("Admitted", ""))
	counts := map[string]int32{}
	for _, podSet := range first.Spec.PodSets {
		counts[podSet.Name] = podSet.Count
	}
	e.Must(harness.Differ(counts, map[string]int32{"driver": 1, "worker": 2}))

	second := w.submit("second")
	e.WantCondition(second, waits("", "cpu"))
	w.Merge("sample", `{"status": {"phase": "Done"}}`)
	e.WantCondition(first.Name, is("Finished", "Succeeded"))
	w.wantPaused("second", false)
	w.Merge("second", `{"status": {"phase": "Broken"}}`)
	e.WantCondition(second, is("Finished", "Failed"))
}

func TestAnArgoWorkflowIsQueued(t *testing.T) {
	e := suite.Parallel(t)
	e.Flavor("pool", kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"pool": e.Name("pool")}})
	e.ClusterQueue("main", e.Quota("pool", "cpu=2 memory=1Gi"))
	e.LocalQueue("user-queue", "main")
	installCRD(e, "workflows.argoproj.io", openCRD("workflows", "v1alpha1", "argoproj.io", "Workflow"))
	e.Apply(examples + "argo-kind.yaml")
	wantVerdict(e, "workflows.argoproj.io", sluice.ReasonReady, "")

	workflows, sample := e.Objects("workflows.v1alpha1.argoproj.io"), read(e, examples+"argo-workflow.yaml")
	for refusal, manifest := range map[string]string{
		"needs spec.parallelism": strings.Replace(sample, "parallelism: 2", "", 1),
		"neither resources":      strings.Replace(sample, "image: busybox", "image: busybox, resources: {requests: {cpu: 9}}", 1),
	} {
		if _, err := workflows.TryCreate(manifest); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want a refusal that says %q", err, refusal)
		}
	}
	created := workflows.Create(sample)
	workload := workflows.Workload("sample")
	workflows.WantField("sample", false, "spec", "suspend")
	workflows.WantField("sample", e.Name("pool"), "spec", "nodeSelector", "pool")
	usage := e.WorkloadOf(workload).Status.Admission.PodSetAssignments[0].ResourceUsage
	e.Must(harness.Differ(usage.Cpu().String()+" "+usage.Memory().String(), "2 512Mi"))

	setStep := func(phase string) {
		workflows.Merge("sample", `{"status": {"phase": "Running", "nodes": {
			"all": {"type": "Steps", "phase": "Running"}, "part": {"type": "Pod", "phase": "`+phase+`"}}}}`)
	}
	setStep("Running")
	setActive(e, workload, false)
	workflows.WantField("sample", true, "spec", "suspend")
	e.Settle()
	e.WantCondition(workload, is("QuotaReserved", ""))
	setStep("Succeeded")
	e.WantCondition(workload, waits("", ""))
	workflows.WantField("sample", created.Object["spec"], "spec")

	setActive(e, workload, true)
	workflows.WantField("sample", false, "spec", "suspend")
	workflows.Merge("sample", `{"status": {"phase": "Error", "message": "no such image"}}`)
	e.WantCondition(workload, harness.Condition{Type: "Finished", Reason: "Failed", Text: "no such image"})
}

func TestAJobKindDeclaresWhichPodsAreElastic(t *testing.T) {
	e := suite.Parallel(t)
	w := newWidgets(e)
	e.Queue("user-queue", "cpu=3")
	w.installCRD()
	install(e, w.example("widget-role.yaml")+"---\n"+w.example("widget-kind.yaml", "count: item.size", `count: item.size, elastic: {minCount: "1"}`))
	wantVerdict(e, w.name, sluice.ReasonReady, "")
	w.Create(w.example("widget.yaml", "metadata:", "metadata:\n  annotations: {"+harness.ElasticKey+`: "true"}`))
	w.wantPaused("sample", false)
	first := w.Workload("sample")
	e.Must(harness.Differ(w.Field("sample", "spec", "driver", "spec", "schedulingGates"), any([]any{map[string]any{"name": harness.ElasticKey}})))

	_, err := w.Client.Patch(e.Ctx, "sample", types.JSONPatchType, []byte(`[{"op": "replace", "path": "/spec/roles/0/size", "value": 20}]`), metav1.PatchOptions{})
	e.Must(err)
	e.WantCondition(first, is("Finished", "WorkloadSliceReplaced"))
	e.WantUsage("user-queue", "default", "cpu=3")
	e.WantGrowth(waits("Pending", "cpu"))
	e.Must(harness.Differ(len(e.Events("sample", "Stopped")), 0))
}
