package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
)

// sink is an API server that takes 10 ms over each event, and is unreachable or unwell for its first few.
type sink struct {
	mu       sync.Mutex
	failures int
	stored   []string
}

func (s *sink) Create(e *corev1.Event) (*corev1.Event, error) {
	time.Sleep(10 * time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures--
	if s.failures >= 0 {
		return nil, []error{errors.New("connection refused"), apierrors.NewServiceUnavailable("later")}[s.failures%2]
	}
	s.stored = append(s.stored, fmt.Sprintf("%s x%d", e.Message, e.Count))
	return e, nil
}

func (s *sink) Update(e *corev1.Event) (*corev1.Event, error)          { return s.Create(e) }
func (s *sink) Patch(e *corev1.Event, _ []byte) (*corev1.Event, error) { return s.Create(e) }

func (s *sink) after(wait time.Duration) []string {
	time.Sleep(wait)
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.stored)
}

// recording runs test on a clock of its own.
func recording(t *testing.T, test func(t *testing.T, w *Writer, s *sink, stop func())) {
	synctest.Test(t, func(t *testing.T) {
		s := new(sink)
		recorder := NewRecorder(s)
		w := New(Options{Recorder: recorder})
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { recorder.Run(ctx, w.Busy) })
		stop := func() { cancel(); running.Wait() }
		defer stop()
		test(t, w, s, stop)
	})
}

func job(i int) *corev1.ObjectReference {
	name := fmt.Sprint("job-", i)
	return &corev1.ObjectReference{Name: name, UID: types.UID(name)}
}

func urgentWrites(ctx context.Context, w *Writer, count int) {
	for range count {
		_, _ = Create(ctx, w, func(context.Context, metav1.CreateOptions) (any, error) { return nil, nil })
	}
}

func TestABurstLosesNoEvent(t *testing.T) {
	recording(t, func(t *testing.T, w *Writer, s *sink, _ func()) {
		const burst = 5000
		s.failures = 3
		for i := range burst {
			Normal(job(i), "Pending", "waits")(w)
		}
		if got := len(s.after(time.Minute)); got != burst {
			t.Errorf("%d of %d events were stored", got, burst)
		}
	})
}

// If client-go's recorder ever keeps up, Recorder can be deleted.
func TestTheGainOverClientGo(t *testing.T) {
	const events = 5000
	burst := func(w *Writer) {
		for i := range events {
			Normal(job(i), "Pending", "waits")(w)
			time.Sleep(time.Millisecond)
		}
	}
	recording(t, func(t *testing.T, w *Writer, s *sink, _ func()) {
		burst(w)
		// The events are spread over the senders at random, and the busiest needs about 6.6 s.
		if got := len(s.after(3 * time.Second)); got != events {
			t.Errorf("Recorder had stored %d of %d events after 8 s", got, events)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		s, broadcaster := new(sink), record.NewBroadcaster()
		defer broadcaster.Shutdown()
		broadcaster.StartRecordingToSink(s)
		burst(New(Options{Recorder: broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{})}))
		if got := len(s.after(time.Hour)); got < 1490 || got > 1510 {
			t.Errorf("client-go stored %d of %d events, but the comment on Recorder says 1,500", got, events)
		}
	})
}

func TestChatterNeitherMergesCausesNorHidesARareEvent(t *testing.T) {
	recording(t, func(t *testing.T, w *Writer, s *sink, _ func()) {
		var want []string
		for i := range 2 * eventBurst {
			Normal(job(0), "Waiting", fmt.Sprint("cause ", i))(w)
			if i < eventBurst {
				want = append(want, fmt.Sprintf("cause %d x1", i))
			}
		}
		Normal(job(0), "Started", "at last")(w)
		Normal(job(0), "Started", "at last")(w)
		got := slices.DeleteFunc(s.after(time.Minute), func(message string) bool { return strings.HasPrefix(message, "(combined") })
		if !slices.Equal(got, append(want, "at last x1", "at last x2")) {
			t.Errorf("got %q", got)
		}
	})
}

func TestEventsGiveWayToABusyWriterButNotForEver(t *testing.T) {
	recording(t, func(t *testing.T, w *Writer, s *sink, stop func()) {
		urgentWrites(t.Context(), w, busyWrites-1)
		urgentWrites(Informing(t.Context()), w, busyWrites)
		Normal(job(0), "Started", "idle")(w)
		if len(s.after(time.Second/10)) != 1 {
			t.Error("an event waited for a Writer that was not busy")
		}
		urgentWrites(t.Context(), w, busyWrites)
		Normal(job(1), "Started", "busy")(w)
		began := time.Now()
		for len(s.after(pause/2)) == 1 && time.Since(began) < time.Minute {
			urgentWrites(t.Context(), w, busyWrites)
		}
		if waited := time.Since(began); waited < longestEventYield || waited > longestEventYield+time.Second {
			t.Errorf("under constant load an event waited %s, want %s", waited, longestEventYield)
		}
		Normal(job(2), "Started", "pausing")(w)
		if len(s.after(2*pause)) != 3 {
			t.Error("an event waited for a Writer that had paused")
		}
		urgentWrites(t.Context(), w, busyWrites)
		Normal(job(3), "Started", "stopping")(w)
		stop()
		if len(s.after(0)) != 4 {
			t.Error("an event that was giving way was lost at the stop")
		}
	})
}
