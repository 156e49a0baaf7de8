// Package lint finds what is valid in an object, but is unlikely to be what its author meant. It reads only listers, so the webhook and the
// plugin's simulation give the same warnings. No finding is a reason to refuse an object, because the objects that it refers to may be
// applied after it.
package lint

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	nodelisters "k8s.io/client-go/listers/node/v1"

	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/spelling"
)

// Code names a kind of mistake. Scripts read it, so it never changes.
type Code string

const (
	AnnotationForLabel  Code = "AnnotationForLabel"
	MisspeltKey         Code = "MisspeltKey"
	LabelOnTemplate     Code = "LabelOnTemplate"
	KindNotQueued       Code = "KindNotQueued"
	NoQueueNamed        Code = "NoQueueNamed"
	MissingObject       Code = "MissingObject"
	NoNamespaceSelector Code = "NoNamespaceSelector"
	DefaultQueue        Code = "DefaultQueue"
	UncoveredResources  Code = "UncoveredResources"
	NoRequests          Code = "NoRequests"
	MixedUnits          Code = "MixedUnits"
	QuotaUnlikeNodes    Code = "QuotaUnlikeNodes"
	IgnoredSelectorKey  Code = "IgnoredSelectorKey"
	ClashingFlavors     Code = "ClashingFlavors"
	NodesNotKept        Code = "NodesNotKept"
	WindowOver          Code = "WindowOver"
	MisspeltCohort      Code = "MisspeltCohort"
	MixedTopology       Code = "MixedTopology"
	UnknownLevel        Code = "UnknownLevel"
	TooLong             Code = "TooLong"
	TooLarge            Code = "TooLarge"
	LargerThanNodes     Code = "LargerThanNodes"
	OldVersion          Code = "OldVersion"
)

// Mistake is one finding. Its message is one line, and says what to change.
type Mistake struct {
	Code    Code
	Message string
}

type findings []Mistake

func (f *findings) add(code Code, format string, args ...any) {
	*f = append(*f, Mistake{code, fmt.Sprintf(format, args...)})
}

// Cluster is the other objects, against which one object is checked.
type Cluster struct {
	Config         engine.Config
	ClusterQueues  kueuelisters.ClusterQueueLister
	LocalQueues    kueuelisters.LocalQueueLister
	Flavors        kueuelisters.ResourceFlavorLister
	Checks         kueuelisters.AdmissionCheckLister
	Cohorts        kueuelisters.CohortLister
	Topologies     kueuelisters.TopologyLister
	Policies       sluicelisters.QueuePolicyLister
	Overrides      sluicelisters.QuotaOverrideLister
	LimitRanges    corelisters.LimitRangeLister
	RuntimeClasses nodelisters.RuntimeClassLister
	// Classes are needed only by InPriority.
	Classes workloadsync.Classes
	// Nodes may be nil.
	Nodes interface {
		List(labels.Selector) ([]*corev1.Node, error)
	}
	// Now is the time at which a window may be over.
	Now time.Time
	// Stored, unless it is nil, checks the API server for an object that the listers lack, which may have been applied just before.
	Stored func(kind, name string) bool
	// Extended, unless it is nil, returns the extended resources that stand for devices.
	Extended func() *device.Extended
}

// Cost returns the rules by which pods are charged now.
func (c Cluster) Cost() cost.Rules {
	rules := c.Config.Cost
	if c.Extended != nil {
		rules.Backed = c.Extended().Resources
	}
	return rules
}

type lister[T any] interface {
	Get(name string) (*T, error)
	List(labels.Selector) ([]*T, error)
}

func all[T any](objects lister[T]) []*T {
	listed, _ := objects.List(labels.Everything()) // A lister never fails to list.
	return listed
}

// mustExist returns the object of that name. If the lister has none, it returns nil and adds a finding with any similar name.
func mustExist[T any](c Cluster, found *findings, objects lister[T], kind, name string) *T {
	if obj, err := objects.Get(name); err == nil {
		return obj
	}
	if c.Stored != nil && c.Stored(kind, name) {
		return nil
	}
	var known []string
	for _, obj := range all(objects) {
		known = append(known, any(obj).(metav1.Object).GetName())
	}
	found.add(MissingObject, "%s %q does not exist%s", kind, name, spelling.Hint(name, known))
	return nil
}
