package provisioning

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
)

var errNameTaken = errors.New("the name is taken by an object that is not this Workload's")

func (c *Controller) sync(ctx context.Context, name cache.ObjectName) error {
	api := c.api.Load()
	p := &plan{now: c.clock.Now(), unavailable: api.problem, requests: controlledBy[request](api.requests, name), settings: map[string]settings{}, getFlavor: c.flavors.Get}
	p.wl, _ = c.workloads.Workloads(name.Namespace).Get(name.Name) // A lister fails only for an object that does not exist.
	if needsNodes(p.wl) {
		if c.writes.Writer.Outdated(p.wl) {
			// The newer version will bring its own event.
			return nil
		}
		for _, state := range p.wl.Status.AdmissionChecks {
			if check := c.ourCheck(state.Name); check != nil {
				p.settings[state.Name] = c.settingsOf(check)
			}
		}
	}
	p.decide()
	if p.changesChecks() {
		return c.storeAnswers(ctx, p)
	}
	var failures []error
	for _, found := range p.requests {
		if !slices.Contains(p.kept, found) {
			failures = append(failures, c.remove(ctx, requestResource, found))
		}
	}
	for _, template := range controlledBy[metav1.PartialObjectMetadata](api.templates, name) {
		failures = append(failures, c.handOverTemplate(ctx, p, template))
	}
	for check, d := range p.missing {
		err := c.createRequest(ctx, p.wl, d)
		failures = append(failures, err)
		if errors.Is(err, errNameTaken) || write.Denied(err) {
			message := "No nodes can be asked for yet: " + err.Error()
			p.answer(check, kueue.CheckPending, message)
			c.writes.Writer.Warn(write.WorkloadRef(p.wl), "FailedCreate", message)
			c.writes.Writer.Warn(write.JobRef(p.wl), "FailedCreate", message)
		}
	}
	if p.changesChecks() {
		failures = append(failures, c.storeAnswers(ctx, p))
	}
	return errors.Join(failures...)
}

func (c *Controller) storeAnswers(ctx context.Context, p *plan) error {
	var events []write.Effect
	for i, check := range p.want.Status.AdmissionChecks {
		if check.State != p.wl.Status.AdmissionChecks[i].State {
			events = append(events, write.Normal(write.WorkloadRef(p.wl), "AdmissionCheckUpdated", fmt.Sprintf("AdmissionCheck %s is %s: %s", check.Name, check.State, check.Message)))
		}
	}
	if len(events) == 0 {
		ctx = write.Informing(ctx)
	}
	_, err := c.writes.Status(ctx, p.wl, p.want, events...)
	return err
}

// createRequest makes the templates first, since the autoscaler fails a request that lacks one.
func (c *Controller) createRequest(ctx context.Context, wl *kueue.Workload, d *desiredRequest) error {
	switch found, err := c.live(ctx, wl, requestResource, d.name); {
	case err != nil:
		return err
	case found != nil && isCachedFor(found, wl):
		// An earlier sync has made it, or it is on its way out. Either brings an event.
		return nil
	case found != nil:
		return fmt.Errorf("creating %s %s: %w", requestKind, d.name, errNameTaken)
	}
	for i, pods := range d.spec.PodSets {
		if err := c.createTemplate(ctx, wl, d, pods.Template.Name, d.templates[i]); err != nil {
			return err
		}
	}
	return c.create(ctx, wl, requestResource, requestKind, d.name, d, object{"spec": d.spec},
		write.Normal(write.WorkloadRef(wl), "ProvisioningRequestCreated", "Created "+requestKind+" "+d.name))
}

// createTemplate replaces what an earlier request has left under the same name, without waiting for the garbage collector.
func (c *Controller) createTemplate(ctx context.Context, wl *kueue.Workload, d *desiredRequest, name string, template object) error {
	found, err := c.live(ctx, wl, templateResource, name)
	if found != nil {
		switch owner := metav1.GetControllerOfNoCopy(found); {
		case !isCachedFor(found, wl) && (owner == nil || owner.Kind != requestKind || owner.Name != d.name):
			return fmt.Errorf("creating PodTemplate %s: %w", name, errNameTaken)
		case owner.UID == wl.UID && found.Annotations[digestAnnotation] == d.digest && found.DeletionTimestamp == nil:
			return nil
		}
		err = c.remove(ctx, templateResource, found)
	}
	if err != nil {
		return err
	}
	return c.create(ctx, wl, templateResource, "PodTemplate", name, d, object{"template": template})
}

// isCachedFor reports whether obj is in our caches, under the name of wl.
func isCachedFor(obj metav1.Object, wl *kueue.Workload) bool {
	owner, _ := workloadOf(obj)
	return owner == cache.MetaObjectToName(wl) && obj.GetLabels()[managedLabel] == "true"
}

// live returns nil if there is no such object.
func (c *Controller) live(ctx context.Context, wl *kueue.Workload, resource schema.GroupVersionResource, name string) (*metav1.PartialObjectMetadata, error) {
	found, err := c.opts.Metadata.Resource(resource).Namespace(wl.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading %s/%s: %w", resource.Resource, name, err)
	}
	return found, nil
}

func (c *Controller) create(ctx context.Context, wl *kueue.Workload, resource schema.GroupVersionResource, kind, name string, d *desiredRequest, body object, effects ...write.Effect) error {
	doc := &unstructured.Unstructured{Object: body}
	doc.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	doc.SetName(name)
	doc.SetLabels(map[string]string{managedLabel: "true"})
	doc.SetAnnotations(map[string]string{digestAnnotation: d.digest})
	doc.SetOwnerReferences(controller(kueue.SchemeGroupVersion.WithKind("Workload"), wl))
	_, err := write.Create(ctx, c.writes.Writer, func(ctx context.Context, opts metav1.CreateOptions) (*unstructured.Unstructured, error) {
		return c.opts.Dynamic.Resource(resource).Namespace(wl.Namespace).Create(ctx, doc, opts)
	}, effects...)
	if err != nil {
		return fmt.Errorf("creating %s %s: %w", kind, name, err)
	}
	return nil
}

func controller(kind schema.GroupVersionKind, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
}

// handOverTemplate passes a template that the Workload still controls on to its request, or deletes it if none is to come.
func (c *Controller) handOverTemplate(ctx context.Context, p *plan, template *metav1.PartialObjectMetadata) error {
	names := func(pods requestedPods) bool { return pods.Template.Name == template.Name }
	for _, d := range p.missing {
		if slices.ContainsFunc(d.spec.PodSets, names) {
			return nil
		}
	}
	for _, kept := range p.kept {
		if slices.ContainsFunc(kept.Spec.PodSets, names) {
			ops := []write.Op{{Op: "replace", Path: "/metadata/ownerReferences", Value: controller(requestResource.GroupVersion().WithKind(requestKind), kept)}}
			if _, err := write.Patch(ctx, c.writes.Writer, c.opts.Metadata.Resource(templateResource).Namespace(template.Namespace), template, write.Spec, ops); err != nil {
				return fmt.Errorf("passing on PodTemplate %s/%s: %w", template.Namespace, template.Name, err)
			}
			return nil
		}
	}
	return c.remove(ctx, templateResource, template)
}

func (c *Controller) remove(ctx context.Context, resource schema.GroupVersionResource, obj metav1.Object) error {
	if obj.GetDeletionTimestamp() != nil {
		return nil
	}
	err := write.Delete(ctx, c.writes.Writer, obj, func(ctx context.Context, opts metav1.DeleteOptions) error {
		return c.opts.Metadata.Resource(resource).Namespace(obj.GetNamespace()).Delete(ctx, obj.GetName(), opts)
	})
	if err != nil {
		return fmt.Errorf("deleting %s/%s in %s: %w", resource.Resource, obj.GetName(), obj.GetNamespace(), err)
	}
	return nil
}
