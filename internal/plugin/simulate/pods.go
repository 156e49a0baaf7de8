package simulate

import (
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// mostPods bounds the pods that are made from templates, each of which is a Workload.
const mostPods = 50_000

// group is the members of a pod group, and the place of its submission.
type group struct {
	members []*gatedpods.Pod
	index   int
}

func parentKindOf(kind schema.GroupKind) *gatedpods.ParentKind {
	for _, parent := range gatedpods.ParentKinds {
		if parent.GVK.GroupKind() == kind {
			return parent
		}
	}
	return nil
}

// patched returns obj as a webhook's operations leave it.
func patched(obj *unstructured.Unstructured, ops []write.Op) (*unstructured.Unstructured, error) {
	if len(ops) == 0 {
		return obj, nil
	}
	patch, err := jsonpatch.DecodePatch(jsondoc.Encode(ops))
	if err != nil {
		return nil, err
	}
	text, err := patch.Apply(jsondoc.Encode(obj.Object))
	if err != nil {
		return nil, err
	}
	result := new(unstructured.Unstructured)
	return result, kjson.Unmarshal(text, &result.Object)
}

func (in *intake) takePod(doc *document, part string, obj *unstructured.Unstructured) error {
	if !doc.saved {
		if err := in.create(obj); err != nil {
			in.without(doc, part, forecast.Never, "The pod could not be created: "+err.Error())
			return nil
		}
	}
	ops, err := gatedpods.ReadPod(obj).GateOnCreate("")
	if err == nil {
		obj, err = patched(obj, ops)
	}
	if err != nil {
		return err
	}
	pod := gatedpods.ReadPod(obj)
	switch {
	case pod.NodeName != "":
		return gatedpods.ErrNodeName
	case pod.Check() != nil:
		return pod.Check()
	case pod.Group() == "":
		in.want(doc, part, pod.Want())
		return nil
	}
	k := key{namespace: pod.Namespace, name: pod.Group()}
	if in.groups[k] == nil {
		in.groups[k] = &group{index: len(in.submissions)}
		in.submissions = append(in.submissions, submission{doc: doc, part: "group " + pod.Group()})
	}
	in.groups[k].members = append(in.groups[k].members, pod)
	return nil
}

// create gives a pod that is not stored yet the resources that the API server would. The error says why it would
// refuse the pod.
func (w *world) create(pod *unstructured.Unstructured) error {
	spec, err := jobkind.PodSpec(jsondoc.Encode(pod.Object))
	if err != nil {
		return err
	}
	stored, refusal := cost.StoredPod(spec, w.cluster.Surroundings(pod.GetNamespace(), spec))
	cost.CopyDefaults(jsondoc.At[map[string]any](pod.Object, "spec"), stored)
	return refusal
}

// closeGroups puts the Workload of each pod group where its first member was.
func (in *intake) closeGroups() {
	for k, g := range in.groups {
		place, one := &in.submissions[g.index], &intake{world: in.world}
		if one.want(place.doc, place.part, gatedpods.GroupWant(k.name, g.members, in.settings.Integrations.LabelKeysToCopy)); len(one.submissions) > 0 {
			*place = one.submissions[0]
		}
	}
	in.submissions = slices.DeleteFunc(in.submissions, func(s submission) bool { return s.wl == nil && s.outcome == "" })
}

func (in *intake) want(doc *document, part string, want *gatedpods.Want) {
	switch {
	case want.Obstacle != nil:
		in.without(doc, part, forecast.Never, want.Obstacle.Message)
	case want.Paused:
		in.without(doc, part, NotQueued, "It has no replicas")
	default:
		in.draft(doc, part, want.Ask, want.Workload, want.Attach)
	}
}

func (in *intake) takeParent(doc *document, kind *gatedpods.ParentKind) error {
	ops, err := kind.Mark(jsondoc.Encode(doc.Object), "")
	if err != nil {
		return err
	}
	marked, err := patched(doc.Unstructured, ops)
	if err != nil {
		return err
	}
	parent := kind.Read(marked)
	if err := parent.Check(); err != nil {
		return err
	}
	for _, warning := range parent.Warnings() {
		in.warn(doc, noEffect, warning)
	}
	switch {
	case len(parent.PodSets) == 0:
		return fmt.Errorf("it has no pod template in %s", kind.Templates[len(kind.Templates)-1].Field())
	case parent.Replicas <= 0:
		in.without(doc, "", NotQueued, "It has no replicas")
	case kind == gatedpods.Deployment:
		template, _, _ := unstructured.NestedMap(marked.Object, kind.Templates[0]...)
		return in.takePods(doc, template, "pod", parent.Replicas)
	case kind == gatedpods.StatefulSet:
		in.want(doc, "", parent.Want(0))
	default:
		for index := range parent.Replicas {
			in.want(doc, fmt.Sprint("group ", index), parent.Want(index))
		}
	}
	return nil
}

// takeUnqueued deals with a job that gets no Workload, although its pods may each get one.
func (in *intake) takeUnqueued(doc *document, listing jobkind.Listing, why string) error {
	before := len(in.submissions)
	if listing.Kind != nil && in.catalog.Lookup(jobkind.PodKind).Queued && in.selects(doc.GetNamespace()) {
		for _, set := range podSetsOf(doc, listing) {
			if queue, _, _ := unstructured.NestedString(set.template, "metadata", "labels", workload.QueueLabel); queue == "" {
				continue
			}
			if err := in.takePods(doc, set.template, set.name, set.count); err != nil {
				return err
			}
		}
	}
	if len(in.submissions) == before {
		in.without(doc, "", NotQueued, why)
	}
	return nil
}

type podSet struct {
	name     string
	template map[string]any
	count    int
}

func podSetsOf(doc *document, listing jobkind.Listing) (sets []podSet) {
	kind := doc.GroupVersionKind().GroupKind()
	switch parentKind := parentKindOf(kind); {
	case kind == jobkind.PodKind:
	case parentKind != nil:
		parent := parentKind.Read(doc.DeepCopy())
		for _, template := range lint.Templates(doc.Unstructured) {
			if len(sets) < len(parent.PodSets) {
				set := parent.PodSets[len(sets)]
				sets = append(sets, podSet{set.Name, template, int(set.Count)})
			}
			if parentKind == gatedpods.LeaderWorkerSet && len(sets) > 0 {
				sets[len(sets)-1].count *= parent.Replicas
			}
		}
	default:
		if job := listing.Kind.Read(doc.Unstructured); job.Unreadable == nil {
			for _, set := range job.Request().PodSets {
				sets = append(sets, podSet{name: set.Name, count: int(set.Count)})
				_ = kjson.Unmarshal(set.Template.Raw, &sets[len(sets)-1].template) // It has just been encoded.
			}
		}
	}
	return sets
}

// takePods queues the pods of a template one by one. Those of an exported object have their Workloads already.
func (in *intake) takePods(doc *document, template map[string]any, name string, count int) error {
	if doc.saved {
		return nil
	}
	if in.pods += max(count, 0); in.pods > mostPods {
		return fmt.Errorf("the files have more than %d pods that are queued one by one", mostPods)
	}
	for i := range count {
		pod := (&unstructured.Unstructured{Object: template}).DeepCopy()
		pod.SetGroupVersionKind(jobkind.PodKind.WithVersion("v1"))
		pod.SetNamespace(doc.GetNamespace())
		pod.SetName(fmt.Sprintf("%s-%s-%d", doc.GetName(), name, i))
		pod.SetUID(in.newUID())
		if err := in.takePod(doc, fmt.Sprint(name, " ", i), pod); err != nil {
			return err
		}
	}
	return nil
}
