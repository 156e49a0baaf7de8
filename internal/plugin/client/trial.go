package client

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/workloadsync"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// Try says what would become of jobs if they were created in a namespace now. It creates nothing, and takes no rights beyond that namespace.
func (c *Client) Try(ctx context.Context, namespace string, jobs ...*unstructured.Unstructured) (*api.Trial, error) {
	catalog, err := builtin.NewCatalog(jobkind.Options{})
	if err != nil {
		return nil, err
	}
	var workloads []*kueue.Workload
	for _, job := range jobs {
		kind := job.GroupVersionKind()
		wl, err := c.workloadFor(ctx, namespace, job, catalog.Lookup(kind.GroupKind()).At(kind.Version))
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", kind.Kind, job.GetName(), err)
		}
		workloads = append(workloads, wl)
	}
	trial := new(api.Trial)
	return trial, c.askOrFail(ctx, namespace, sluice.QueueReviewSpec{Question: sluice.QuestionTrial, Trial: jsondoc.Encode(workloads)}, trial)
}

// workloadFor creates a job as a dry run, so that the cluster's defaults, refusals and warnings apply, and returns what the result asks for.
func (c *Client) workloadFor(ctx context.Context, namespace string, doc *unstructured.Unstructured, listing jobkind.Listing) (*kueue.Workload, error) {
	if !listing.Suspendable() {
		return nil, errors.New("only a job of a built-in kind with a suspend switch can be tried without the role sluice-batch-admin")
	}
	resource := listing.Kind.GVR
	result := c.Sluice.SluiceV1alpha1().RESTClient().Post().AbsPath("/apis", resource.Group, resource.Version).Namespace(namespace).Resource(resource.Resource).
		Param("dryRun", metav1.DryRunAll).Param("fieldValidation", metav1.FieldValidationStrict).
		SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").Body(jsondoc.Encode(doc.Object)).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	stored, _ := result.Raw()
	job := listing.Kind.Read(&unstructured.Unstructured{Object: jsondoc.Decode(stored)})
	switch {
	case job.Queue() == "":
		return nil, fmt.Errorf("it names no queue: set the label %s", workload.QueueLabel)
	case job.NeedsRuntime() || job.Prebuilt() != "":
		return nil, errors.New("its pods are described by another object, so trying it takes the role sluice-batch-admin")
	case job.Check() != nil:
		return nil, job.Check()
	case job.Held:
		return nil, errors.New(job.WhyHeld())
	}
	wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: job.WorkloadName(), Labels: job.Labels, Annotations: job.Annotations}, Spec: job.Request()}
	// The operator looks up the value, since users may not read priority classes.
	wl.Spec.PriorityClassRef = &kueue.PriorityClassRef{Name: job.PodPriorityClass()}
	workloadsync.Attach(wl, job, false)
	return wl, nil
}
