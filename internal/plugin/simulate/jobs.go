package simulate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine/rules"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// submission is one Workload that a document leads to. If wl is nil, outcome and cause say why there is none.
type submission struct {
	doc *document
	// part tells apart the Workloads of one document.
	part string
	wl   *kueue.Workload

	outcome forecast.Outcome
	cause   string
}

// intake does with the jobs of the files what the webhooks and the controllers of jobs and pods would.
type intake struct {
	*world
	submissions []submission
	groups      map[key]*group
	pods        int
}

func (w *world) submit(ctx context.Context) ([]submission, error) {
	in := &intake{world: w, groups: map[key]*group{}}
	var problems []error
	for _, doc := range w.documents {
		if doc.source == nil {
			continue
		}
		for _, warning := range lint.UnbuiltKeys(jsondoc.Encode(doc.Object), w.settings.Enabled) {
			w.warn(doc, noEffect, warning)
		}
		switch obj := doc.typed.(type) {
		case nil:
			problems = append(problems, doc.fail(in.submitDocument(ctx, doc)))
		case *kueue.Workload:
			in.submissions = append(in.submissions, submission{doc: doc, wl: obj})
		default:
			w.warnAll(doc, w.cluster.InQueue(obj))
		}
	}
	in.closeGroups()
	return in.submissions, errors.Join(problems...)
}

func (in *intake) submitDocument(ctx context.Context, doc *document) error {
	kind := doc.GroupVersionKind().GroupKind()
	listing := in.catalog.Lookup(kind).At(doc.GroupVersionKind().Version)
	if doc.fromCluster && in.covered(doc) {
		return nil
	}
	if kind == (schema.GroupKind{Group: "batch", Kind: "Job"}) && len(doc.GetLabels()) == 0 {
		// The API server gives such a Job the labels of its template.
		doc.SetLabels(jsondoc.Strings(doc.Object, "spec", "template", "metadata", "labels"))
	}
	in.warnAll(doc, lint.InLabels(doc.Unstructured, listing, in.catalog.Lookup(jobkind.PodKind).Queued))
	if listing.Kind == nil && doc.GetLabels()[workload.QueueLabel] == "" {
		return nil
	}
	if why := in.assignQueue(doc.Unstructured, listing); why != "" {
		return in.submitUnqueued(doc, listing, why)
	}
	if kind == jobkind.PodKind {
		return in.submitPod(doc, "", doc.Unstructured)
	}
	if parent := parentKindOf(kind); parent != nil {
		return in.submitParent(doc, parent)
	}
	return in.submitJob(ctx, doc, listing)
}

// covered reports whether an object from a cluster needs no new Workload, because its owner's covers it or it is a started pod.
func (in *intake) covered(doc *document) bool {
	if owner := metav1.GetControllerOf(doc); owner != nil && in.catalog.Lookup(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()).Kind != nil {
		return true
	}
	if doc.GroupVersionKind().GroupKind() != jobkind.PodKind {
		return false
	}
	pod := gatedpods.ReadPod(doc.DeepCopy())
	return !pod.Present() || pod.Workload() != ""
}

// assignQueue gives an object the default queue where the webhook would. It returns why the object is not queued, or "".
func (in *intake) assignQueue(obj *unstructured.Unstructured, listing jobkind.Listing) string {
	switch {
	case listing.External:
		return "Another controller makes its Workload"
	case !listing.Queued:
		return "Its kind is not queued"
	case !in.selects(obj.GetNamespace()):
		return "The operator's managedJobsNamespaceSelector leaves out its namespace"
	case obj.GetLabels()[workload.QueueLabel] != "":
		return ""
	}
	if _, err := in.cluster.LocalQueues.LocalQueues(obj.GetNamespace()).Get("default"); err == nil {
		obj.SetLabels(withDefaults(map[string]string{workload.QueueLabel: "default"}, obj.GetLabels()))
	} else if !in.settings.ManageJobsWithoutQueueName {
		return "It has no label " + workload.QueueLabel
	}
	return ""
}

func (in *intake) selects(namespace string) bool {
	return in.catalog.Namespaces.Matches(labels.Set(in.byKey[namespaceKey(namespace)].typed.GetLabels()))
}

func (in *intake) submitJob(ctx context.Context, doc *document, listing jobkind.Listing) (err error) {
	job := listing.Kind.Read(doc.Unstructured)
	if job.NeedsRuntime() && job.Outcome == "" {
		job, err = job.Complete(func(kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
			return in.get(ctx, kind, namespace, name)
		})
	}
	if err == nil && job.Warning != "" {
		in.warn(doc, noEffect, job.Warning)
	}
	switch {
	case err != nil || job.Outcome != "":
		return err
	case job.Skipped:
		in.addWithoutWorkload(doc, "", NotQueued, "It needs no quota")
	case job.Refusal() != nil:
		return job.Refusal()
	case job.Check() != nil:
		in.addWithoutWorkload(doc, "", forecast.Never, "The job cannot be queued: "+job.Check().Error())
	case job.Held:
		in.addWithoutWorkload(doc, "", forecast.Blocked, job.WhyHeld())
	default:
		in.addWorkload(doc, "", workloadsync.DesiredBy(job, job.Request()), job.WorkloadName(), func(wl *kueue.Workload) {
			workloadsync.Attach(wl, job, listing.Custom)
			if job.Elastic() {
				workloadsync.MarkSlice(wl, job.Elasticity())
			}
		})
	}
	return nil
}

func (in *intake) addWithoutWorkload(doc *document, part string, outcome forecast.Outcome, cause string) {
	in.submissions = append(in.submissions, submission{doc: doc, part: part, outcome: outcome, cause: strings.Join(strings.Fields(cause), " ")})
}

func (in *intake) addWorkload(doc *document, part string, ask workloadsync.Desired, name string, attach func(*kueue.Workload)) {
	if ask.Prebuilt {
		// A prebuilt Workload is a document of its own, and is simulated as such.
		if in.byKey[key{workloadKind.GroupKind(), doc.GetNamespace(), name}] == nil {
			in.addWithoutWorkload(doc, part, forecast.Never, fmt.Sprintf("Its prebuilt Workload %q does not exist", name))
		}
		return
	}
	if !doc.fromCluster && in.getsDefaultClass(ask) {
		ask.Labels = labels.Merge(ask.Labels, labels.Set{workload.PriorityClassLabel: workload.DefaultClass})
	}
	copied, _ := in.settings.KeysToCopy()
	wl, err := in.cluster.Classes.Draft(ask, name, copied)
	if err != nil {
		in.warn(doc, lint.MissingObject, err.Error())
		in.addWithoutWorkload(doc, part, forecast.Never, err.Error())
		return
	}
	attach(wl)
	wl.SetGroupVersionKind(workloadKind)
	in.submissions = append(in.submissions, submission{doc: doc, part: part, wl: wl})
}

// getsDefaultClass reports whether the webhook would give a new job the default priority class.
func (in *intake) getsDefaultClass(ask workloadsync.Desired) bool {
	if !in.settings.Enabled(config.WorkloadPriorityClassDefaulting) || !workloadsync.TakesDefaultClass(ask.Labels, ask.Annotations) {
		return false
	}
	if _, err := in.cluster.Classes.Workload.Get(workload.DefaultClass); err != nil {
		return false
	}
	queue, err := in.cluster.LocalQueues.LocalQueues(ask.Ref.Namespace).Get(ask.Spec.QueueName)
	if err != nil {
		return true
	}
	policy := in.byKey[key{kind: sluice.SchemeGroupVersion.WithKind("QueuePolicy").GroupKind(), name: queue.Spec.ClusterQueue}]
	return policy == nil || rules.AllowDefaultClass(policy.typed.(*sluice.QueuePolicy).Spec.RestrictedPriorities, ask.Annotations)
}

var workloadKind = kueue.SchemeGroupVersion.WithKind("Workload")

// jobKey identifies the job of a Workload, so that a stored Workload can be matched with the one that the files lead to.
func jobKey(wl *kueue.Workload) key {
	job := api.ObjectOf(wl)
	return key{schema.FromAPIVersionAndKind(job.APIVersion, job.Kind).GroupKind(), job.Namespace, job.Name + "/" + job.Part}
}
