package customkinds

import (
	"strings"
	"testing"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestTheStatusNamesEachMissingPieceInTurn(t *testing.T) {
	e := suite.Parallel(t)
	w := newWidgets(e)
	e.Queue("user-queue", "cpu=2")
	install(e, w.example("widget-kind.yaml"))
	wantVerdict(e, w.name, sluice.ReasonCRDNotFound, w.name)
	wantHooked(e, w.name, false)

	w.installCRD()
	wantVerdict(e, w.name, sluice.ReasonMissingRights, "may not get, list, watch, patch "+w.name)
	install(e, w.example("widget-role.yaml", ", patch", ""))
	wantVerdict(e, w.name, sluice.ReasonMissingRights, "may not patch "+w.name)
	w.Create(w.example("widget.yaml"))
	w.wantPaused("sample", true)

	install(e, w.example("widget-role.yaml"))
	wantVerdict(e, w.name, sluice.ReasonReady, "")
	w.wantPaused("sample", false)
	harness.Delete(e, e.Kube.RbacV1().ClusterRoles(), "sluice-"+w.name)
	wantVerdict(e, w.name, sluice.ReasonMissingRights, "may not get")

	// A right that comes by another way than the labelled role is found too.
	install(e, w.example("widget-role.yaml", `"true"`, `"false"`))
	kubectl(e, "create", "clusterrolebinding", e.Name("widgets"), "--clusterrole=sluice-"+w.name, "--serviceaccount=sluice-system:sluice")
	wantVerdict(e, w.name, sluice.ReasonReady, "")
}

func TestTheStatusNamesWhatIsWrongInADescription(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	for _, c := range []struct{ old, wrong, want string }{
		{"/spec/paused", "/spec/pause", `spec.suspend: /spec/pause: the CRD's schema has no field "pause" there (did you mean "paused"?)`},
		{"/spec/paused", "spec.paused", `spec.suspend: "spec.paused" is not a JSON pointer`},
		{"/spec/paused", "/spec/driver", "spec.suspend: /spec/driver has type object in the CRD's schema, and must have boolean"},
		{"template: /spec/driver", "template: /spec", "spec.podSets[0].template: /spec is not a pod template"},
		{"/spec/roles", "/spec/role", `spec.podSets[1].each: /spec/role: the CRD's schema has no field "role"`},
		{"nameFrom: /name", "nameFrom: /size", "spec.podSets[1].nameFrom: /size has type integer"},
		{"item.size", "item.replicas", `spec.podSets[1].count: item.replicas: the CRD's schema has no field "replicas"`},
		{"?status.?running.orValue(0)", "status.runnings", `spec.active: job.status.runnings: the CRD's schema has no field "runnings" there (did you mean "running"?)`},
		{`== "Done"`, "==", "spec.succeeded: Syntax error"},
		{"orValue(0) > 0", "hasValue() ? 1 :0", "spec.active: has type int, want bool"},
		{"version: v1\n", "version: v2\n", "spec.version: the CRD serves [v1], not v2"},
	} {
		install(e, w.example("widget-kind.yaml", c.old, c.wrong))
		wantVerdict(e, w.name, sluice.ReasonInvalid, c.want)
	}
	wantHooked(e, w.name, false)

	install(e, w.example("widget-kind.yaml", "?running", "?runnings"))
	wantVerdict(e, w.name, sluice.ReasonReady, `but spec.active never finds job.status.runnings: the CRD's schema has no field "runnings" there (did you mean "running"?)`)

	// Metadata, open objects and a loop's own variable are beyond the schema.
	install(e, w.example("widget-kind.yaml", "count: item.size",
		`count: "has(job.metadata.labels.big) || has(item.pod.big) || [{}].exists(job, has(job.big)) ? 9 : item.size"`))
	wantVerdict(e, w.name, sluice.ReasonReady, "")

	install(e, w.example("widget-kind.yaml", "name: widgets.", "name: widget."))
	wantVerdict(e, "widget."+w.group, sluice.ReasonCRDNotFound, `(did you mean "`+w.name+`"?)`)
}

func TestACRDOfAnotherKindOrScopeIsNamed(t *testing.T) {
	e := suite.Parallel(t)
	for want, edit := range map[string][]string{"the CRD's kind is Gadget": {"kind: Widget", "kind: Gadget"}, "cluster-scoped": {"Namespaced", "Cluster"}} {
		w := widgetsIn(e, e.Name(strings.ToLower(edit[0][:4]))+".example.com")
		install(e, w.example("widget-crd.yaml", edit...)+"---\n"+w.example("widget-kind.yaml"))
		wantVerdict(e, w.name, sluice.ReasonInvalid, want)
	}
}

func TestAClashWithAnotherDescriptionIsNamed(t *testing.T) {
	e := suite.Parallel(t)
	for _, c := range []struct{ plural, group, kind, want string }{
		{"jobs", "batch", "Job", "take batch/job out of integrations.frameworks"},
		{"widgets", "external.example.com", "Widget", "integrations.externalFrameworks"},
		{"workloads", "kueue.x-k8s.io", "Workload", "Sluice's own"},
	} {
		install(e, widgetsIn(e, c.group).example("widget-kind.yaml", "widgets", c.plural, "kind: Widget", "kind: "+c.kind))
		wantVerdict(e, c.plural+"."+c.group, sluice.ReasonConflict, c.want)
	}
	e.Queue("main", "cpu=1")
	e.Run("job", "main")
}

func TestACostlyExpressionIsCutOff(t *testing.T) {
	e := suite.Parallel(t)
	w := queuedWidgets(e)
	costly := strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(x, ", 12) + "job.kind != ''" + strings.Repeat(")", 12)
	install(e, w.example("widget-kind.yaml", "count: item.size", `count: "job.metadata.name == 'costly' && `+costly+` ? 1 : item.size"`))
	wantVerdict(e, w.name, sluice.ReasonReady, "")
	w.Create(w.example("widget.yaml", "sample", "costly"))
	if warning := e.WantEvent("costly", "InvalidJob", "podSets[1].count").Message; !strings.Contains(warning, "cost limit") {
		t.Errorf("got %q, want a warning that names the cost", warning)
	}
	w.wantPaused("costly", true)
	w.submit("cheap")
	w.wantPaused("cheap", false)
}
