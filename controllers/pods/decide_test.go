package pods

import (
	"fmt"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/plans"
)

// read returns the object that a series of merge patches in YAML makes.
func read(t *testing.T, patches ...string) *unstructured.Unstructured {
	t.Helper()
	text, doc := []byte("{}"), new(unstructured.Unstructured)
	for _, patch := range patches {
		merge, err := yaml.YAMLToJSON([]byte("{" + patch + "}"))
		if err == nil {
			text, err = jsonpatch.MergePatch(text, merge)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := doc.UnmarshalJSON(text); err != nil {
		t.Fatal(err)
	}
	return doc
}

// Patches for a pod. The first two say what it belongs to, and the others are its state.
const (
	member  = "metadata: {labels: {" + gatedpods.GroupKey + ": train}, annotations: {" + gatedpods.TotalAnnotation + ": '2', " + gatedpods.RoleAnnotation + ": main}}"
	replica = "metadata: {annotations: {" + gatedpods.ParentAnnotation + ": statefulset}}"

	gated     = ""
	running   = "spec: {schedulingGates: null}"
	succeeded = running + ", status: {phase: Succeeded}"
	failed    = running + ", status: {phase: Failed}"
)

type scene struct {
	// kind is member, replica or empty.
	kind string
	pods []string
	// replicas is the size of the StatefulSet, whose Workload was made for two.
	replicas int
	// wl is nil for a set without a Workload.
	wl   plans.Edits
	want string
}

// facts returns those of the scene. Its pods, unless they are gated, were started under the Workload of that name.
func (s scene) facts(t *testing.T, workloadName string) *facts {
	t.Helper()
	f := &facts{Planner: plans.Planner(), parentWatched: true}
	for i, state := range s.pods {
		doc := read(t, fmt.Sprintf("kind: Pod, metadata: {namespace: team, name: train-%d, uid: pod-%[1]d, creationTimestamp: '2026-01-01T00:00:00Z'}", i),
			"metadata: {labels: {"+workload.QueueLabel+": main}}, spec: {containers: [{name: main}], schedulingGates: [{name: "+gatedpods.Gate+"}]}", s.kind, state)
		pod := gatedpods.ReadPod(doc)
		if !pod.Gated {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, workload.NameAnnotation, workloadName)
		}
		f.pods, f.key = append(f.pods, pod), keyOfPod(pod)
	}
	if s.kind == replica {
		f.parentObject = gatedpods.StatefulSet.Read(read(t, "kind: StatefulSet, metadata: {namespace: team, name: train, uid: set, labels: {"+workload.QueueLabel+": main}}",
			fmt.Sprintf("spec: {replicas: %d, template: {%s, spec: {containers: [{name: main}]}}}", s.replicas, replica)))
	}
	return f
}

// workload returns the one that the set had when it was whole and gated, after the scene's edits.
func (s scene) workload(t *testing.T) *kueue.Workload {
	t.Helper()
	s.pods, s.replicas = []string{gated, gated}, 2
	if s.kind == "" {
		s.pods = s.pods[:1]
	}
	wl := s.facts(t, "").set().planWithoutWorkload()[0].(workloadsync.Create).Workload
	for _, edit := range s.wl {
		edit(wl)
	}
	return wl
}

func TestDecide(t *testing.T) {
	const (
		released    = "stopLivePods confirmStopped WriteStatus:"
		terminating = running + ", metadata: {deletionTimestamp: '2026-01-01T00:00:30Z', deletionGracePeriodSeconds: 30}"
	)
	type pods = []string
	waiting, admitted, evicted := plans.Edits{}, plans.Edits{plans.Admitted}, plans.Edits{plans.Admitted, plans.Evicted}
	writtenOff := gatedpods.ReadPod(read(t, "kind: Pod", terminating)).WrittenOff().Sub(plans.Now).String()
	for name, test := range map[string]scene{
		"a new pod":                   {pods: pods{gated}, want: "Create"},
		"its class is missing":        {pods: pods{"spec: {priorityClassName: missing}"}, want: "Warn:PriorityClassNotFound"},
		"its prebuilt one is missing": {pods: pods{"metadata: {labels: {kueue.x-k8s.io/prebuilt-workload-name: other}}"}, want: "Warn:WorkloadNotFound"},
		"running without a Workload":  {pods: pods{running}, want: "stopStrays"},
		"waiting":                     {pods: pods{gated}, wl: waiting, want: "WriteStatus"},
		"running without admission":   {pods: pods{running}, wl: waiting, want: "ConfirmWorkload stopPods"},
		"admitted":                    {pods: pods{gated}, wl: admitted, want: "startPods WriteStatus:QuotaReserved"},
		"admitted to a worker":        {pods: pods{gated}, wl: plans.Edits{plans.Admitted, plans.Dispatched}, want: "WriteStatus:QuotaReserved"},
		"moved after its admission":   {pods: pods{gated}, wl: plans.Edits{plans.Admitted, plans.InQueue("old")}, want: released + "OnHold"},
		"evicted":                     {pods: pods{running}, wl: evicted, want: "stopPods"},
		"evicted and terminating":     {pods: pods{terminating}, wl: evicted, want: "SyncAfter:" + writtenOff + " stopPods"},
		"evicted before its start":    {pods: pods{gated}, wl: evicted, want: released + "Pending"},
		"evicted from its worker":     {pods: pods{gated}, wl: plans.Edits{plans.Admitted, plans.Dispatched, plans.Evicted}, want: "Wait"},
		"deactivated but not evicted": {pods: pods{running}, wl: plans.Edits{plans.Admitted, plans.Inactive}, want: "Wait"},
		"deactivated a while ago":     {pods: pods{gated}, wl: plans.Edits{plans.DeactivatedAgo(time.Minute)}, want: "SyncAfter:59m0s WriteStatus"},
		"deactivated long enough ago": {pods: pods{gated}, wl: plans.Edits{plans.DeactivatedAgo(time.Hour)}, want: "Delete"},
		"its Workload is deleted":     {pods: pods{gated}, wl: plans.Edits{plans.Admitted, plans.Deleted}, want: "stopPods"},
		"succeeded":                   {pods: pods{succeeded}, wl: admitted, want: "WriteStatus:Succeeded"},
		"failed":                      {pods: pods{failed}, wl: admitted, want: "WriteStatus:Failed"},
		"finished":                    {pods: pods{succeeded}, wl: plans.Edits{plans.Admitted, plans.Finished}, want: "DropFinalizer"},
		"gone":                        {wl: admitted, want: "confirmOurs confirmStopped WriteStatus:OwnerNotFound"},
		"gone with its Workload":      {wl: plans.Edits{plans.Admitted, plans.Deleted}, want: "confirmStopped DropFinalizer"},

		"half a group":                   {kind: member, pods: pods{gated}, want: "SyncAfter:2s"},
		"a whole group":                  {kind: member, pods: pods{gated, gated}, want: "Create"},
		"one member too many":            {kind: member, pods: pods{running, running, gated}, wl: admitted, want: "Update deleteSurplus startPods WriteStatus:QuotaReserved"},
		"a success is recorded first":    {kind: member, pods: pods{succeeded, running}, wl: admitted, want: "Update WriteStatus:QuotaReserved"},
		"evicted members are disowned":   {kind: member, pods: pods{running, running}, wl: evicted, want: "Update stopPods"},
		"a failed member may be retried": {kind: member, pods: pods{failed, failed}, wl: admitted, want: "WriteStatus:QuotaReserved"},
		"all members have succeeded":     {kind: member, pods: pods{succeeded, succeeded}, wl: admitted, want: "WriteStatus:Succeeded"},

		"a StatefulSet is admitted":     {kind: replica, replicas: 2, pods: pods{gated, gated}, wl: admitted, want: "startPods WriteStatus:QuotaReserved"},
		"scaled beyond its admission":   {kind: replica, replicas: 3, pods: pods{running, running}, wl: admitted, want: "Update Aside WriteStatus:QuotaReserved"},
		"scaled to zero":                {kind: replica, pods: pods{failed}, wl: admitted, want: released + "OnHold"},
		"retention spares its Workload": {kind: replica, replicas: 2, pods: pods{gated}, wl: plans.Edits{plans.DeactivatedAgo(time.Hour)}, want: "WriteStatus"},
	} {
		wl := test.workload(t)
		f := test.facts(t, wl.Name)
		if test.wl != nil {
			f.workloads = []*kueue.Workload{wl}
			f.key, _ = keyOfWorkload(wl)
		}
		if got := plans.Summary(f.decide(f.set())); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}
