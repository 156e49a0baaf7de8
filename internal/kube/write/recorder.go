package write

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/klog/v2"
)

const (
	senders = 8
	// Each sender keeps this many events, and drops further ones.
	senderBacklog = 1 << 14
	// An event is this late at most because the Writer is busy.
	longestEventYield = 10 * time.Second
	// How long the backlog may take once the Recorder is told to stop.
	longestFlush = 2 * time.Second
	// One object's events of one reason are limited to this many, then to one in five minutes.
	eventBurst = 50
	// A repeat of one of this many latest events raises its count.
	eventsRemembered = 1024
)

// Recorder stores events. That of client-go sends one at a time, and drops in silence what exceeds a backlog
// of a thousand, which one burst of starts is enough for.
type Recorder struct {
	sink   record.EventSink
	filter *record.EventCorrelator
	// One object's events keep their order, by sharing a backlog.
	backlogs [senders]chan *event
	seed     maphash.Seed
	dropped  atomic.Int64
}

type event struct {
	about                 *corev1.ObjectReference
	kind, reason, message string
	at                    time.Time
	from                  *Writer
}

// NewRecorder returns a Recorder that accepts events at once and stores them when it runs.
func NewRecorder(sink record.EventSink) *Recorder {
	r := &Recorder{sink: sink, seed: maphash.MakeSeed()}
	// By default chatter about a job hides a rare event of another reason, and its tenth cause for waiting is
	// merged with the earlier ones.
	r.filter = record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{
		LRUCacheSize: eventsRemembered, BurstSize: eventBurst, MaxEvents: eventBurst + 1,
		SpamKeyFunc: func(event *corev1.Event) string {
			objectAndReason, _ := record.EventAggregatorByReasonFunc(event)
			return objectAndReason
		},
	})
	for i := range r.backlogs {
		r.backlogs[i] = make(chan *event, senderBacklog)
	}
	return r
}

func (w *Writer) record(about *corev1.ObjectReference, kind, reason, message string) {
	r := w.opts.Recorder
	select {
	case r.backlogs[maphash.Comparable(r.seed, about.UID)%senders] <- &event{about, kind, reason, message, time.Now(), w}:
	default:
		r.dropped.Add(1)
	}
}

// Run stores events until ctx ends, and then as many of those that are left as it soon can.
func (r *Recorder) Run(ctx context.Context) {
	var sending sync.WaitGroup
	for _, backlog := range r.backlogs {
		sending.Go(func() {
			for ctx.Err() == nil || len(backlog) > 0 {
				select {
				case e := <-backlog:
					r.send(ctx, e)
				case <-ctx.Done():
				}
			}
		})
	}
	flushed := make(chan struct{})
	go func() { sending.Wait(); close(flushed) }()
	<-ctx.Done()
	// A sink's requests cannot be cancelled, so they are left to end with the process.
	select {
	case <-flushed:
	case <-time.After(longestFlush):
	}
}

func (r *Recorder) send(ctx context.Context, e *event) {
	for ctx.Err() == nil && e.from.Busy() && time.Since(e.at) < longestEventYield {
		time.Sleep(longestEventYield / 100)
	}
	logger := klog.FromContext(ctx)
	if count := r.dropped.Swap(0); count > 0 {
		logger.Error(nil, "Dropped events, because the API server takes them too slowly", "count", count)
	}
	result, err := r.filter.EventCorrelate(e.object())
	if err == nil && !result.Skip {
		err = r.store(result)
		for retries := (wait.Backoff{Duration: time.Second, Factor: 2, Steps: 6}); worthRetrying(err) && retries.Steps > 0; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(retries.Step()):
				err = r.store(result)
			}
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		logger.Error(err, "Cannot store an event", "object", klog.KRef(e.about.Namespace, e.about.Name), "reason", e.reason)
	}
}

func worthRetrying(err error) bool {
	return err != nil && (!Refused(err) || apierrors.IsTooManyRequests(err))
}

func (r *Recorder) store(result *record.EventCorrelateResult) (err error) {
	var stored *corev1.Event
	if result.Event.Count > 1 {
		stored, err = r.sink.Patch(result.Event, result.Patch)
	}
	// The event that is repeated may have expired.
	if result.Event.Count <= 1 || apierrors.IsNotFound(err) {
		result.Event.ResourceVersion = ""
		stored, err = r.sink.Create(result.Event)
	}
	if err == nil {
		r.filter.UpdateState(stored)
	}
	return err
}

func (e *event) object() *corev1.Event {
	at, namespace := metav1.NewTime(e.at), e.about.Namespace
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: util.GenerateEventName(e.about.Name, e.at.UnixNano())},
		InvolvedObject: *e.about, Type: e.kind, Reason: e.reason, Message: e.message,
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
		Source: corev1.EventSource{Component: FieldManager}, ReportingController: FieldManager,
	}
}
