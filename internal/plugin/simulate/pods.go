package simulate

import (
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// maxPods bounds the pods that are made from templates, since each of them becomes a Workload.
const maxPods = 50_000

// group is the members of a pod group, and the index of its submission.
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

// patched returns obj with a webhook's patch applied.
func patched(obj *unstructured.Unstructured, ops []write.Op) (*unstructured.Unstructured, error) {
	if len(ops) == 0 {
		return obj, nil
	}
	patch, err := jsonpatch.DecodePatch(jsondoc.Encode(ops))
	if err != nil {
		return nil, err
	}
	text, err := patch.Apply(jsondoc.Encode(obj.Object))
	return &unstructured.Unstructured{Object: jsondoc.Decode(text)}, err
}

func (in *intake) submitPod(doc *document, part string, obj *unstructured.Unstructured) error {
	if !doc.fromCluster {
		if err := in.applyPodDefaults(obj); err != nil {
			in.addWithoutWorkload(doc, part, forecast.Never, "The pod could not be created: "+err.Error())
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
		in.submitWant(doc, part, pod.Want())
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

// applyPodDefaults gives a new pod the resources that the API server would. The error says why it would refuse the pod.
func (w *world) applyPodDefaults(pod *unstructured.Unstructured) error {
	spec, err := jobkind.PodSpec(jsondoc.Encode(pod.Object))
	if err != nil {
		return err
	}
	stored, refusal := cost.StoredPod(spec, w.cluster.Surroundings(pod.GetNamespace(), spec))
	cost.CopyDefaults(jsondoc.At[map[string]any](pod.Object, "spec"), stored)
	return refusal
}

// closeGroups makes the Workload of each pod group, and puts it at the position of the group's first member.
func (in *intake) closeGroups() {
	copied, _ := in.settings.KeysToCopy()
	for k, g := range in.groups {
		slot, one := &in.submissions[g.index], &intake{world: in.world}
		one.submitWant(slot.doc, slot.part, gatedpods.GroupWant(k.name, g.members, copied))
		if len(one.submissions) > 0 {
			*slot = one.submissions[0]
		}
	}
	in.submissions = slices.DeleteFunc(in.submissions, func(s submission) bool { return s.wl == nil && s.outcome == "" })
}

func (in *intake) submitWant(doc *document, part string, want *gatedpods.Want) {
	switch {
	case want.Obstacle != nil:
		in.addWithoutWorkload(doc, part, forecast.Never, want.Obstacle.Message)
	case want.Paused:
		in.addWithoutWorkload(doc, part, NotQueued, "It has no replicas")
	default:
		in.addWorkload(doc, part, want.Ask, want.Workload, want.Attach)
	}
}

func (in *intake) submitParent(doc *document, kind *gatedpods.ParentKind) error {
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
		in.addWithoutWorkload(doc, "", NotQueued, "It has no replicas")
	case kind == gatedpods.Deployment:
		template := runtime.DeepCopyJSON(jsondoc.At[map[string]any](marked.Object, kind.Templates[0]...))
		return in.submitPods(doc, template, "pod", parent.Replicas)
	case kind == gatedpods.StatefulSet:
		in.submitWant(doc, "", parent.Want(0))
	default:
		for index := range parent.Replicas {
			in.submitWant(doc, fmt.Sprint("group ", index), parent.Want(index))
		}
	}
	return nil
}

// submitUnqueued handles a job that gets no Workload. Its pods may still get one each, if their template names a queue.
func (in *intake) submitUnqueued(doc *document, listing jobkind.Listing, why string) error {
	before := len(in.submissions)
	if listing.Kind != nil && in.catalog.Lookup(jobkind.PodKind).Queued && in.selects(doc.GetNamespace()) {
		for _, set := range podSetsOf(doc, listing) {
			if jsondoc.At[string](set.template, "metadata", "labels", workload.QueueLabel) == "" {
				continue
			}
			if err := in.submitPods(doc, set.template, set.name, set.count); err != nil {
				return err
			}
		}
	}
	if len(in.submissions) == before {
		in.addWithoutWorkload(doc, "", NotQueued, why)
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
				sets = append(sets, podSet{set.Name, jsondoc.Decode(set.Template.Raw), int(set.Count)})
			}
		}
	}
	return sets
}

// submitPods queues the pods of a template one by one. It skips an object from a cluster, whose pods have their Workloads.
func (in *intake) submitPods(doc *document, template map[string]any, name string, count int) error {
	if doc.fromCluster {
		return nil
	}
	in.pods += max(count, 0)
	if in.pods > maxPods {
		return fmt.Errorf("the files have more than %d pods that are queued one by one", maxPods)
	}
	for i := range count {
		pod := (&unstructured.Unstructured{Object: template}).DeepCopy()
		pod.SetGroupVersionKind(jobkind.PodKind.WithVersion("v1"))
		pod.SetNamespace(doc.GetNamespace())
		pod.SetName(fmt.Sprintf("%s-%s-%d", doc.GetName(), name, i))
		pod.SetUID(in.newUID())
		if err := in.submitPod(doc, fmt.Sprint(name, " ", i), pod); err != nil {
			return err
		}
	}
	return nil
}
