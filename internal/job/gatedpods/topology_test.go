package gatedpods

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
)

const inOneRack = "K/podset-required-topology: rack"

// decoded reads YAML in which K/ stands for the prefix of our keys.
func decoded(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	doc := new(unstructured.Unstructured)
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "K/", "kueue.x-k8s.io/")), doc); err != nil {
		t.Fatal(err)
	}
	return doc
}

// member returns a pod of a group of three, as the webhook leaves it.
func member(t *testing.T, index int, role, annotations string) *Pod {
	t.Helper()
	doc := decoded(t, fmt.Sprintf(`{kind: Pod, spec: {containers: [{}]}, metadata: {name: p%d, labels: {index: "%[1]d"}, annotations: {
		K/pod-group-name: g, K/pod-group-total-count: "3", K/pod-group-pod-index-label: index, K/role-hash: %s, %s}}}`, index, role, annotations))
	return ReadPod(decoded(t, string(apply(t, jsondoc.Encode(doc), func(pod *unstructured.Unstructured) ([]write.Op, error) { return ReadPod(pod).GateOnCreate("main") }))))
}

func arrangement(podSets []kueue.PodSet) (text string) {
	for _, p := range podSets {
		offset := gjson.GetBytes(p.Template.Raw, "metadata.annotations").Map()[jobkind.OffsetAnnotation].Str
		_, label, _ := strings.Cut(p.TopologyRequest.PodIndexLabel, "/")
		text += fmt.Sprintf("%s: %s by %s from %q. ", p.Name, p.TopologyRequest.Required, label, offset)
	}
	return text
}

func TestAGroupIsArrangedByItsMembers(t *testing.T) {
	want := GroupWant("g", []*Pod{member(t, 2, "worker", inOneRack), member(t, 0, "driver", ""), member(t, 1, "worker", inOneRack)}, nil)
	if got := arrangement(want.Ask.Spec.PodSets); want.Obstacle != nil || got != `driver:  by pod-group-pod-index from "". worker: rack by pod-group-pod-index from "1". ` {
		t.Errorf("got %s, %+v", got, want.Obstacle)
	}
	want = GroupWant("g", []*Pod{member(t, 0, "worker", ""), member(t, 1, "worker", inOneRack), member(t, 2, "worker", inOneRack)}, nil)
	if want.Obstacle == nil || !strings.Contains(want.Obstacle.Message, "disagree on the annotation kueue.x-k8s.io/podset-required-topology") {
		t.Errorf("got %+v", want.Obstacle)
	}
	if err := member(t, 3, "worker", "").Check(); err == nil || !strings.Contains(err.Error(), "below the group's 3 pods") {
		t.Errorf("got %v", err)
	}
}

func TestASinglePodNamesItsIndexLabel(t *testing.T) {
	for annotations, want := range map[string]string{"": `main:  by pod-group-pod-index from "". `, inOneRack: `main: rack by pod-group-pod-index from "". `} {
		pod := ReadPod(decoded(t, "{kind: Pod, metadata: {annotations: {"+annotations+"}}, spec: {containers: [{}], schedulingGates: [{name: K/admission}]}}"))
		if got := arrangement(pod.Want().Ask.Spec.PodSets); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyAPlacedPodKeepsItsTopologyGate(t *testing.T) {
	for _, placed := range []bool{false, true} {
		ops, err := member(t, 0, "worker", "").Start(jobkind.Injection{Placed: placed})
		if text := fmt.Sprint(ops); err != nil || strings.Count(text, "remove") == 1 != placed || strings.Contains(text, "unconstrained") != placed {
			t.Errorf("placed %t: got %s, %v", placed, text, err)
		}
	}
}

func TestAParentIsArrangedByItsTemplates(t *testing.T) {
	const template = "{metadata: {annotations: {" + inOneRack + "}}}"
	for spec, want := range map[string]string{
		"leaderWorkerTemplate: {size: 3, workerTemplate: " + template + "}":                     `main: rack by worker-index from "". `,
		"leaderWorkerTemplate: {size: 3, leaderTemplate: {}, workerTemplate: " + template + "}": `leader:  by worker-index from "". worker: rack by worker-index from "1". `,
		"template: " + template: `main: rack by pod-index from "". `,
	} {
		kind := LeaderWorkerSet
		if strings.HasPrefix(spec, "template") {
			kind = StatefulSet
		}
		if parent := kind.Read(decoded(t, "{kind: Any, spec: {"+spec+"}}")); arrangement(parent.PodSets) != want || parent.Check() != nil {
			t.Errorf("%s: got %s, %v", spec, arrangement(parent.PodSets), parent.Check())
		}
	}
	sliced := decoded(t, `{kind: Any, spec: {replicas: 4, template: {metadata: {annotations: {K/podset-slice-required-topology: rack, K/podset-slice-size: "2"}}}}}`)
	if ofSet, ofDeployment := StatefulSet.Read(sliced).Check(), Deployment.Read(sliced).Check(); ofSet != nil || ofDeployment == nil {
		t.Errorf("got %v for a StatefulSet, and %v for a Deployment, whose pods are queued one by one", ofSet, ofDeployment)
	}
}
