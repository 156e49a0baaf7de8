package api

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
)

// Each way to change an object must be conditional on the version that was read, speak only after a real
// change, and send nothing without the lease.
func TestWritesAreConditionalAndSpeakAfterwards(t *testing.T) {
	client := typed.KueueV1beta2().LocalQueues(namespace)
	edit := func(part write.Part, change func(*kueue.LocalQueue)) func(*write.Writer, *kueue.LocalQueue, write.Effect) error {
		return func(w *write.Writer, read *kueue.LocalQueue, effect write.Effect) error {
			want := read.DeepCopy()
			change(want)
			_, err := write.Update(t.Context(), w, client, part, read, want, effect)
			return err
		}
	}
	for name, change := range map[string]func(*write.Writer, *kueue.LocalQueue, write.Effect) error{
		"spec":   edit(write.Spec, func(lq *kueue.LocalQueue) { lq.Spec.StopPolicy = kueue.Hold }),
		"status": edit(write.Status, func(lq *kueue.LocalQueue) { lq.Status.PendingWorkloads = 1 }),
		"operations": func(w *write.Writer, read *kueue.LocalQueue, effect write.Effect) error {
			_, err := write.Patch(t.Context(), w, client, read, write.Spec, []write.Op{{Op: "add", Path: "/spec/stopPolicy", Value: "Hold"}}, effect)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored := create(t, "LocalQueue", "spec: {clusterQueue: q}")
			read := func() *kueue.LocalQueue {
				lq, err := client.Get(t.Context(), stored.GetName(), metav1.GetOptions{})
				if err != nil {
					t.Fatal(err)
				}
				return lq
			}
			spoken := 0
			writer, speak := write.New(write.Options{}), write.Then(func() { spoken++ })

			stale := read()
			if err := stored.patch(t, "metadata: {labels: {edited: meanwhile}}"); err != nil {
				t.Fatal(err)
			}
			if err := change(writer, stale, speak); !apierrors.IsConflict(err) || spoken != 0 {
				t.Errorf("a stale write gave %v and spoke %d times, want a conflict and silence", err, spoken)
			}

			fresh := read()
			deposed := write.New(write.Options{Until: time.Now})
			if err := change(deposed, fresh, speak); !errors.Is(err, write.ErrNotLeading) || read().ResourceVersion != fresh.ResourceVersion {
				t.Errorf("a write without the lease gave %v", err)
			}

			if err := errors.Join(change(writer, fresh, speak), change(writer, read(), speak)); err != nil || spoken != 1 {
				t.Errorf("a change and its repetition gave %v and spoke %d times, want once", err, spoken)
			}
		})
	}
}
