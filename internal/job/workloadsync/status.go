package workloadsync

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// WriteStatus stores the status of want, a changed copy of read, if it differs.
func (s *Store) WriteStatus(ctx context.Context, read, want *kueue.Workload, effects ...write.Effect) error {
	if reflect.DeepEqual(read.Status, want.Status) {
		return nil
	}
	_, err := s.Status(ctx, read, want, effects...)
	return err
}

// LiftHold queues wl again if it was released with the reason OnHold.
func LiftHold(wl *kueue.Workload) {
	if workload.OnHold(wl) {
		workload.ForgetLargerPods(wl)
		workload.SetCondition(wl, workload.QuotaReserved, false, workload.ReasonPending, "Queued again after the job was edited", time.Now())
	}
}

// WhyLeaving says why the job of an evicted or deactivated Workload is stopped.
func WhyLeaving(wl *kueue.Workload) string {
	if workload.Is(wl, workload.Evicted) {
		evicted := workload.Condition(wl, workload.Evicted)
		return cmp.Or(evicted.Message, evicted.Reason)
	}
	return "Its Workload was deactivated"
}

// RetiresIn returns how long a job is still kept, if the operator has deactivated its Workload and such jobs
// are kept only for a while.
func RetiresIn(wl *kueue.Workload, keep *time.Duration) (left time.Duration, due bool) {
	evicted := workload.Condition(wl, workload.Evicted)
	// The reason outlives a reactivation, so with Requeued it is a person who has deactivated wl since.
	if keep == nil || workload.Active(wl) || !workload.Is(wl, workload.Evicted) ||
		!strings.HasPrefix(evicted.Reason, workload.DeactivatedDueTo) || workload.Is(wl, workload.Requeued) {
		return 0, false
	}
	return time.Until(evicted.LastTransitionTime.Add(*keep)), true
}

// OthersKeep reports whether wl would still be there without our finalizer.
func OthersKeep(wl *kueue.Workload) bool {
	return wl.DeletionTimestamp == nil || slices.ContainsFunc(wl.Finalizers, func(f string) bool { return f != workload.Finalizer })
}

// Conclude finishes wl and, in the next sync, drops its finalizer. A manager cluster learns from that how its job has ended.
func (s *Store) Conclude(ctx context.Context, wl *kueue.Workload, reason, message string, effects ...write.Effect) error {
	if !workload.Is(wl, workload.Finished) && (OthersKeep(wl) || workload.FromManager(wl)) {
		return s.Finish(ctx, wl, reason, message, effects...)
	}
	return s.DropFinalizer(ctx, wl)
}

// Finish ends wl for good.
func (s *Store) Finish(ctx context.Context, wl *kueue.Workload, reason, message string, effects ...write.Effect) error {
	want := workload.EditStatus(wl)
	workload.Finish(want, reason, message, time.Now())
	return s.WriteStatus(ctx, wl, want, effects...)
}

// DropFinalizer is RemoveFinalizer once the live pods of wl have gone, since only its admission says where they are charged.
func (s *Store) DropFinalizer(ctx context.Context, wl *kueue.Workload) error {
	if wl.Status.Admission != nil && s.pods.AnyLive(wl) {
		return nil
	}
	return s.RemoveFinalizer(ctx, wl)
}

// RemoveFinalizer removes our finalizer from wl, if it is there. It needs no cache, and so serves on worker clusters too.
func (s *Store) RemoveFinalizer(ctx context.Context, wl *kueue.Workload) error {
	i := slices.Index(wl.Finalizers, workload.Finalizer)
	if i < 0 {
		return nil
	}
	// An operation spares us encoding the templates twice to find this difference.
	ops := []write.Op{{Op: "remove", Path: fmt.Sprintf("/metadata/finalizers/%d", i)}}
	if _, err := write.Patch(ctx, s.Writer, s.Client.Workloads(wl.Namespace), wl, write.Spec, ops); err != nil {
		return fmt.Errorf("removing the finalizer of Workload %s/%s: %w", wl.Namespace, wl.Name, err)
	}
	return nil
}
