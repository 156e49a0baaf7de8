package entries

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// Maker is a kind that need not be queued itself, and whose controller makes jobs or pods that are. Those get the user of their maker, so
// the webhook must record that user, and see every write that could change the record.
type Maker struct {
	Kind     string
	Resource schema.GroupVersionResource
	// Labels leads to the labels of what it makes, and PodClass to the PriorityClass of the pods.
	Labels, PodClass jsondoc.Pointer
}

// The kinds of Maker.
var (
	CronJobs = &Maker{
		Kind: "CronJob", Resource: schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "cronjobs"},
		Labels:   jsondoc.Pointer{"spec", "jobTemplate", "metadata", "labels"},
		PodClass: jsondoc.Pointer{"spec", "jobTemplate", "spec", "template", "spec", "priorityClassName"},
	}
	Deployments = makerOfPods("Deployment", "deployments")
	ReplicaSets = makerOfPods("ReplicaSet", "replicasets")
)

func makerOfPods(kind, resource string) *Maker {
	return &Maker{
		Kind: kind, Resource: schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: resource},
		Labels: jsondoc.Pointer{"spec", "template", "metadata", "labels"}, PodClass: jsondoc.Pointer{"spec", "template", "spec", "priorityClassName"},
	}
}

// MakerOf returns the Maker of that kind, or nil.
func MakerOf(kind schema.GroupKind) *Maker {
	for _, m := range []*Maker{CronJobs, Deployments, ReplicaSets} {
		if kind.Group == m.Resource.Group && kind.Kind == m.Kind {
			return m
		}
	}
	return nil
}

// makerEntries match the makers that name a queue or have a record, and all where no label is needed to be queued.
func (s scope) makerEntries(model Entry, mutating bool) (added []Entry) {
	makers := []*Maker{CronJobs}
	// The pods of the others are refused where their owner's events show it.
	if s.parented && mutating {
		makers = append(makers, Deployments, ReplicaSets)
	}
	var allChanges []string
	for _, m := range makers {
		queue, class := append(slices.Clip(m.Labels), workload.QueueLabel), append(slices.Clip(m.Labels), workload.PriorityClassLabel)
		ours := fmt.Sprintf("[object, oldObject].exists(o, o != null && (o%s.hasValue() || o%s.hasValue() || o%s.hasValue()))", selectorOf(queue),
			selectorOf(jsondoc.Pointer{"metadata", "annotations", workload.UserAnnotation}), selectorOf(jsondoc.Pointer{"metadata", "annotations", workload.PriorityByAnnotation}))
		changes := append(anyChanges([]jsondoc.Pointer{queue, class, m.PodClass}), keyChanges("annotations", workload.UserAnnotations))
		name := m.Resource.GroupResource().String() + addedSuffix
		e := jobEntry(model, "users."+name, subject{resource: m.Resource, mutated: changes, only: ours}, metav1.LabelSelectorOpExists, true)
		e.ObjectSelector = new(metav1.LabelSelector)
		added = append(added, e)
		allChanges = append(allChanges, changes...)
	}
	// They share one entry, since it has the whole list of namespaces. Once it has given one a record, the entries above take over.
	if mutating && (s.unlabelled || len(s.withDefault) > 0) {
		slices.Sort(allChanges)
		e := jobEntry(model, "unlabelled.users"+addedSuffix, subject{mutated: slices.Compact(allChanges)}, metav1.LabelSelectorOpExists, true)
		e.ObjectSelector, e.NamespaceSelector, e.Rules = new(metav1.LabelSelector), s.unlabelledNamespaces(), nil
		for _, other := range added {
			e.Rules = append(e.Rules, other.Rules...)
		}
		added = append(added, e)
	}
	return added
}
