package provisioning

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
)

var errNameTaken = errors.New("the name is taken by an object that is not this Workload's")

// place creates the request of an order. A refusal goes into check, and is tried again.
func (r *review) place(ctx context.Context, check *kueue.AdmissionCheckState, o *order) error {
	err := r.createRequest(ctx, o)
	if errors.Is(err, errNameTaken) || write.Denied(err) {
		message := "No nodes can be asked for yet: " + err.Error()
		answer(check, kueue.CheckPending, message)
		for _, about := range []*corev1.ObjectReference{write.WorkloadRef(r.wl), write.JobRef(r.wl)} {
			r.writes.Writer.Warn(about, "FailedCreate", message)
		}
	}
	return err
}

// createRequest makes the templates first, since the autoscaler fails a request that lacks one.
func (r *review) createRequest(ctx context.Context, o *order) error {
	switch found, err := r.live(ctx, requestResource(), o.name); {
	case err != nil:
		return err
	case found != nil && r.isOurs(found):
		// An earlier sync has made it, or it is on its way out. Either brings an event.
		return nil
	case found != nil:
		return fmt.Errorf("creating %s %s: %w", requestKind, o.name, errNameTaken)
	}
	for i, pods := range o.spec.PodSets {
		if err := r.createTemplate(ctx, o, pods.Template.Name, o.templates[i]); err != nil {
			return err
		}
	}
	return r.create(ctx, requestResource(), requestKind, o.name, o, object{"spec": o.spec},
		write.Normal(write.WorkloadRef(r.wl), "ProvisioningRequestCreated", "Created "+requestKind+" "+o.name))
}

// createTemplate replaces what an earlier order has left under the same name, without waiting for the garbage collector.
func (r *review) createTemplate(ctx context.Context, o *order, name string, template object) error {
	found, err := r.live(ctx, templateResource(), name)
	if found != nil {
		switch owner := metav1.GetControllerOfNoCopy(found); {
		case !r.isOurs(found) && (owner == nil || owner.Kind != requestKind || owner.Name != o.name):
			return fmt.Errorf("creating PodTemplate %s: %w", name, errNameTaken)
		case owner.UID == r.wl.UID && found.Annotations[digestAnnotation] == o.digest && found.DeletionTimestamp == nil:
			return nil
		}
		err = r.remove(ctx, templateResource(), found)
	}
	if err != nil {
		return err
	}
	return r.create(ctx, templateResource(), "PodTemplate", name, o, object{"template": template})
}

// isOurs reports whether obj is in our caches, under the name of this Workload.
func (r *review) isOurs(obj metav1.Object) bool {
	owner, _ := workloadOf(obj)
	return owner == cache.MetaObjectToName(r.wl) && obj.GetLabels()[managedLabel] == "true"
}

// live returns nil if there is no such object.
func (r *review) live(ctx context.Context, resource schema.GroupVersionResource, name string) (*metav1.PartialObjectMetadata, error) {
	found, err := r.opts.Metadata.Resource(resource).Namespace(r.wl.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading %s/%s: %w", resource.Resource, name, err)
	}
	return found, nil
}

func (r *review) create(ctx context.Context, resource schema.GroupVersionResource, kind, name string, o *order, body object, effects ...write.Effect) error {
	doc := &unstructured.Unstructured{Object: body}
	doc.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	doc.SetName(name)
	doc.SetLabels(map[string]string{managedLabel: "true"})
	doc.SetAnnotations(map[string]string{digestAnnotation: o.digest})
	doc.SetOwnerReferences(controller(kueue.SchemeGroupVersion.WithKind("Workload"), r.wl))
	_, err := write.Create(ctx, r.writes.Writer, func(ctx context.Context, opts metav1.CreateOptions) (*unstructured.Unstructured, error) {
		return r.opts.Dynamic.Resource(resource).Namespace(r.wl.Namespace).Create(ctx, doc, opts)
	}, effects...)
	if err != nil {
		return fmt.Errorf("creating %s %s: %w", kind, name, err)
	}
	return nil
}

func controller(kind schema.GroupVersionKind, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
}

// settleTemplate passes a template that the Workload still controls on to its request, or deletes it if none is to come.
func (r *review) settleTemplate(ctx context.Context, template *metav1.PartialObjectMetadata) error {
	names := func(pods requestedPods) bool { return pods.Template.Name == template.Name }
	for _, o := range r.missing {
		if slices.ContainsFunc(o.spec.PodSets, names) {
			return nil
		}
	}
	for _, kept := range r.kept {
		if slices.ContainsFunc(kept.Spec.PodSets, names) {
			ops := []write.Op{{Op: "replace", Path: "/metadata/ownerReferences", Value: controller(requestResource().GroupVersion().WithKind(requestKind), kept)}}
			if _, err := write.Patch(ctx, r.writes.Writer, r.opts.Metadata.Resource(templateResource()).Namespace(template.Namespace), template, write.Spec, ops); err != nil {
				return fmt.Errorf("passing on PodTemplate %s/%s: %w", template.Namespace, template.Name, err)
			}
			return nil
		}
	}
	return r.remove(ctx, templateResource(), template)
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
