package write

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// Workloads writes Workloads, which several controllers do, and logs each change in one place.
type Workloads struct {
	Writer *Writer
	Client kueueclient.WorkloadsGetter
	// Metadata makes the changes whose reply is only read for its version. That spares the API server encoding the whole Workload.
	Metadata metadata.Interface
	// Keep, unless it is nil, is called before each change, which is not sent if it fails. It saves what the change would
	// erase. For a deletion, after is nil.
	Keep func(ctx context.Context, before, after *kueue.Workload) error
}

// Create stores a new Workload.
func (w Workloads) Create(ctx context.Context, wl *kueue.Workload, effects ...Effect) (*kueue.Workload, error) {
	stored, err := Create(ctx, w.Writer, func(ctx context.Context, opts metav1.CreateOptions) (*kueue.Workload, error) {
		return w.Client.Workloads(wl.Namespace).Create(ctx, wl, opts)
	}, effects...)
	if err == nil && workload.FromManager(wl) {
		logJob(ctx, "Workload copied to a worker", wl)
	} else if err == nil && workload.Predecessor(wl) != "" {
		logJob(ctx, "Growth queued", wl)
	} else if err == nil {
		logJob(ctx, "Job queued", wl)
	}
	return stored, describe(err, "creating", wl)
}

// Update stores the spec and metadata of want, a changed copy of read, and reports whether that changed the Workload.
func (w Workloads) Update(ctx context.Context, read, want *kueue.Workload, effects ...Effect) (wrote bool, err error) {
	if err := w.keep(ctx, read, want); err != nil {
		return false, err
	}
	wrote, err = Update(ctx, w.Writer, w.patcher(read), Spec, read, want, effects...)
	return wrote, describe(err, "updating", read)
}

// Status stores the status of want, a changed copy of read, and reports whether that changed the Workload.
func (w Workloads) Status(ctx context.Context, read, want *kueue.Workload, effects ...Effect) (wrote bool, err error) {
	_, wrote, err = updateStatus(ctx, w, w.patcher(read), read, want, effects)
	return wrote, err
}

// StoreStatus is Status for a caller that needs the stored Workload, which is read itself if nothing changed.
func (w Workloads) StoreStatus(ctx context.Context, read, want *kueue.Workload, effects ...Effect) (*kueue.Workload, error) {
	stored, wrote, err := updateStatus(ctx, w, w.Client.Workloads(read.Namespace), read, want, effects)
	if err == nil && !wrote {
		return read, nil
	}
	return stored, err
}

func updateStatus[Reply metav1.Object](ctx context.Context, w Workloads, client Patcher[Reply], read, want *kueue.Workload, effects []Effect) (reply Reply, wrote bool, err error) {
	if err := w.keep(ctx, read, want); err != nil {
		return reply, false, err
	}
	effects = append([]Effect{Then(func() { logStatus(ctx, read, want) })}, effects...)
	reply, wrote, err = update(ctx, w.Writer, client, Status, statusOnly(read), statusOnly(want), effects)
	return reply, wrote, describe(err, "writing the status of", read)
}

func (w Workloads) patcher(wl *kueue.Workload) Patcher[*metav1.PartialObjectMetadata] {
	return w.Metadata.Resource(kueue.SchemeGroupVersion.WithResource("workloads")).Namespace(wl.Namespace)
}

// RemoveFinalizer removes our finalizer from wl, if it is there.
func (w Workloads) RemoveFinalizer(ctx context.Context, wl *kueue.Workload) error {
	i := slices.Index(wl.Finalizers, workload.Finalizer)
	if i < 0 {
		return nil
	}
	want := *wl
	want.Finalizers = slices.Delete(slices.Clone(wl.Finalizers), i, i+1)
	if err := w.keep(ctx, wl, &want); err != nil {
		return err
	}
	// An operation spares us encoding the templates twice to find this difference.
	_, err := Patch(ctx, w.Writer, w.patcher(wl), wl, Spec, []Op{{Op: "add", Path: "/metadata/finalizers", Value: want.Finalizers}})
	return describe(err, "removing the finalizer of", wl)
}

func (w Workloads) keep(ctx context.Context, read, want *kueue.Workload) error {
	if w.Keep == nil {
		return nil
	}
	return w.Keep(ctx, read, want)
}

// statusOnly leaves out the pod templates, which would be most of the cost of finding the difference.
func statusOnly(wl *kueue.Workload) *kueue.Workload {
	return &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: wl.Namespace, Name: wl.Name, UID: wl.UID, ResourceVersion: wl.ResourceVersion},
		Status:     wl.Status,
	}
}

// Delete deletes the version of a Workload that was read.
func (w Workloads) Delete(ctx context.Context, read *kueue.Workload, effects ...Effect) error {
	if len(read.Finalizers) == 0 {
		if err := w.keep(ctx, read, nil); err != nil {
			return err
		}
	}
	return describe(Delete(ctx, w.Writer, read, func(ctx context.Context, opts metav1.DeleteOptions) error {
		return w.Client.Workloads(read.Namespace).Delete(ctx, read.Name, opts)
	}, effects...), "deleting", read)
}

// ConfirmVersion fails with ErrStale unless read is the stored version. A new Workload of the same name may have
// replaced it, and started pods of its own.
func (w Workloads) ConfirmVersion(ctx context.Context, read *kueue.Workload) error {
	stored, err := w.Client.Workloads(read.Namespace).Get(ctx, read.Name, metav1.GetOptions{})
	if err == nil && stored.ResourceVersion != read.ResourceVersion {
		err = ErrStale
	}
	return describe(err, "confirming", read)
}

func describe(err error, action string, wl *kueue.Workload) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s Workload %s/%s: %w", action, wl.Namespace, wl.Name, err)
}

// WorkloadRef names a Workload for an event.
func WorkloadRef(wl *kueue.Workload) *corev1.ObjectReference {
	return Ref(kueue.SchemeGroupVersion.WithKind("Workload"), wl)
}

// JobRef names the object on which people look for events about a Workload: its job, or itself if it has none.
func JobRef(wl *kueue.Workload) *corev1.ObjectReference {
	if len(wl.OwnerReferences) == 0 {
		return WorkloadRef(wl)
	}
	owner := metav1.GetControllerOfNoCopy(wl)
	if owner == nil {
		owner = &wl.OwnerReferences[0]
	}
	return &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: wl.Namespace, Name: owner.Name, UID: owner.UID}
}
