package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	nodelisters "k8s.io/client-go/listers/node/v1"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/workloadsync"
)

type stateKind struct {
	clusterWide bool
	// observed kinds are shown to the engine as they are. An optional kind is skipped if the user may not list it.
	observed, optional bool
	// A kind of Dynamic Resource Allocation goes through an inventory, and is skipped if the cluster does not serve it.
	ofDevices bool
}

// stateKinds are the kinds, other than jobs, on which a simulation depends: the engine's inputs, and a few more.
var stateKinds = func() map[schema.GroupVersionKind]stateKind {
	kinds := map[schema.GroupVersionKind]stateKind{
		corev1.SchemeGroupVersion.WithKind("Node"):                 {clusterWide: true, optional: true},
		schedulingv1.SchemeGroupVersion.WithKind("PriorityClass"):  {clusterWide: true},
		kueue.SchemeGroupVersion.WithKind("WorkloadPriorityClass"): {clusterWide: true},
		jobKindKind: {clusterWide: true},
	}
	for kind, clusterWide := range map[string]bool{"DeviceClass": true, "ResourceSlice": true, "DeviceTaintRule": true, "ResourceClaim": false, "ResourceClaimTemplate": false} {
		kinds[resourcev1.SchemeGroupVersion.WithKind(kind)] = stateKind{clusterWide: clusterWide, ofDevices: true}
	}
	for _, input := range engine.Inputs {
		// Workloads reach the engine through the forecast, which plays them.
		kinds[input.Kind] = stateKind{clusterWide: input.ClusterWide, observed: input.Kind.Kind != "Workload"}
	}
	return kinds
}()

var (
	jobKindKind = sluice.SchemeGroupVersion.WithKind("JobKind")
	crdKind     = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// world is the simulated cluster: the objects as they would be once the files are applied.
type world struct {
	opts     Options
	settings *config.Settings
	catalog  *builtin.Catalog
	scheme   *runtime.Scheme

	definitions map[schema.GroupVersionKind]*definition
	// documents are in the order in which they were read. Until load ends, they include those that a later one has replaced.
	documents []*document
	byKey     map[key]*document
	uids      int
	// listedPods has the JSON of the cluster's pods by label selector, so that the forecasts with and without the files see the same ones.
	listedPods map[string][][]byte
	// stopped are the Workloads whose present pods will have gone by the time that the files are applied.
	stopped sets.Set[types.NamespacedName]

	cluster lint.Cluster
	report  Report
}

type key struct {
	kind            schema.GroupKind
	namespace, name string
}

func keyOf(doc *document) key {
	return key{doc.GroupVersionKind().GroupKind(), doc.GetNamespace(), doc.GetName()}
}

func (w *world) put(doc *document) {
	if old := w.byKey[keyOf(doc)]; old != nil && old.source != nil && old.GetUID() != "" && doc.GetUID() != old.GetUID() {
		w.warn(doc, duplicateObject, "it replaces the one in "+old.source.String())
	}
	w.documents, w.byKey[keyOf(doc)] = append(w.documents, doc), doc
}

// load applies the files. CRDs and JobKinds go first, since they say how to read the rest.
func (w *world) load(ctx context.Context, files []*document) error {
	var problems []error
	var rest []*document
	for _, doc := range files {
		if kind := doc.GroupVersionKind(); kind == jobKindKind || kind.GroupKind() == crdKind {
			problems = append(problems, doc.fail(w.apply(ctx, doc)))
		} else {
			rest = append(rest, doc)
		}
	}
	for _, doc := range w.documents {
		if custom, ok := doc.typed.(*sluice.JobKind); ok && w.byKey[keyOf(doc)] == doc {
			// A broken JobKind in the cluster is no error of the files. Its own status reports it.
			if err := w.catalog.Add(custom, w.crdNamed(custom.Name)); doc.source != nil {
				problems = append(problems, doc.fail(err))
			}
		}
	}
	for _, doc := range rest {
		problems = append(problems, doc.fail(w.apply(ctx, doc)))
	}
	w.documents = slices.DeleteFunc(w.documents, func(doc *document) bool { return w.byKey[keyOf(doc)] != doc })
	w.addNamespaces()
	w.index()
	return errors.Join(append(problems, w.checkUIDs())...)
}

// checkUIDs refuses a renamed copy of an exported Workload, which the engine would take for the original.
func (w *world) checkUIDs() error {
	first := map[types.UID]*document{}
	for _, doc := range w.documents {
		if wl, ok := doc.typed.(*kueue.Workload); ok {
			if other := first[wl.UID]; other != nil {
				return doc.fail(fmt.Errorf("it has the UID of %s: remove metadata.uid to make it a new Workload", other))
			}
			first[wl.UID] = doc
		}
	}
	return nil
}

func (w *world) crdNamed(name string) *unstructured.Unstructured {
	if crd := w.byKey[key{kind: crdKind, name: name}]; crd != nil {
		return crd.Unstructured
	}
	return nil
}

func namespaceKey(name string) key { return key{kind: schema.GroupKind{Kind: "Namespace"}, name: name} }

// addNamespaces creates the namespaces that objects are in, but that neither the files nor the cluster describe.
func (w *world) addNamespaces() {
	const none = "<none>"
	var missing []string
	selective := metav1.FormatLabelSelector(&w.settings.ManagedJobsNamespaceSelector) != none
	for _, doc := range w.documents {
		if queue, ok := doc.typed.(*kueue.ClusterQueue); ok && metav1.FormatLabelSelector(queue.Spec.NamespaceSelector) != none {
			selective = true
		}
		if name := doc.GetNamespace(); name != "" && w.byKey[namespaceKey(name)] == nil {
			missing = append(missing, name)
			obj := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}}
			w.put(&document{Unstructured: obj, typed: &corev1.Namespace{
				ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}},
			}})
		}
	}
	if selective && len(missing) > 0 {
		const shown = 8
		names := strings.Join(missing[:min(len(missing), shown)], ", ")
		if len(missing) > shown {
			names += fmt.Sprintf(" and %d more", len(missing)-shown)
		}
		w.report.Assumptions = append(w.report.Assumptions, "These namespaces are not described, and have no labels but their names: "+names)
	}
}

// index builds the listers from which the operator's code reads the objects.
func (w *world) index() {
	stores := map[string]cache.Indexer{}
	for kind := range stateKinds {
		stores[kind.Kind] = cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	}
	for _, doc := range w.documents {
		if doc.typed != nil {
			_ = stores[doc.GetKind()].Add(doc.typed) // Only an object without metadata fails.
		}
	}
	classes := workloadsync.Classes{
		Workload: kueuelisters.NewWorkloadPriorityClassLister(stores["WorkloadPriorityClass"]),
		Pod:      schedulinglisters.NewPriorityClassLister(stores["PriorityClass"]),
	}
	w.cluster = lint.Cluster{
		Config:         w.settings.Engine(),
		Classes:        classes,
		Now:            w.opts.Now,
		ClusterQueues:  kueuelisters.NewClusterQueueLister(stores["ClusterQueue"]),
		LocalQueues:    kueuelisters.NewLocalQueueLister(stores["LocalQueue"]),
		Flavors:        kueuelisters.NewResourceFlavorLister(stores["ResourceFlavor"]),
		Checks:         kueuelisters.NewAdmissionCheckLister(stores["AdmissionCheck"]),
		Cohorts:        kueuelisters.NewCohortLister(stores["Cohort"]),
		Topologies:     kueuelisters.NewTopologyLister(stores["Topology"]),
		Policies:       sluicelisters.NewQueuePolicyLister(stores["QueuePolicy"]),
		Overrides:      sluicelisters.NewQuotaOverrideLister(stores["QuotaOverride"]),
		LimitRanges:    corelisters.NewLimitRangeLister(stores["LimitRange"]),
		RuntimeClasses: nodelisters.NewRuntimeClassLister(stores["RuntimeClass"]),
		Nodes:          corelisters.NewNodeLister(stores["Node"]),
	}
	w.cluster.Config.LatePodLevelDefaults = w.opts.Server != nil && cost.DefaultsPodLevelLate(w.opts.Server)
}
