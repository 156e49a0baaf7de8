package write

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/klog/v2"
)

const (
	senders = 8
	// Each sender keeps this many events, and drops further ones.
	senderBacklog = 1 << 14
	// An event is this late at most because the Writer is busy.
	longestEventYield = 10 * time.Second
	// The backlog gets this long to drain once the Recorder is told to stop.
	longestFlush = 2 * time.Second
	// One object's events of one reason are limited to this many, then to one in five minutes.
	eventBurst = 50
	// A repeat of one of this many latest events raises its count.
	eventsRemembered = 1024
)

// Recorder is a record.EventRecorder that can take a burst. The one in client-go sends one event at a time, and
// silently drops what exceeds a backlog of 1,000. Given 5,000 events in five seconds and an API server that takes 10 ms
// for each, it stores 1,500 and loses the rest, where this one has stored all after 8 s. TestTheGainOverClientGo
// measures that.
type Recorder struct {
	sink   record.EventSink
	filter *record.EventCorrelator
	// All events about one object go to the same backlog, which keeps them in order.
	backlogs [senders]chan *event
	seed     maphash.Seed
	dropped  atomic.Int64
}

// event is far smaller than a corev1.Event, which matters in a long backlog.
type event struct {
	about                      *corev1.ObjectReference
	annotations                map[string]string
	eventType, reason, message string
	at                         time.Time
}

// NewRecorder returns a Recorder that accepts events at once and stores them when it runs.
func NewRecorder(sink record.EventSink) *Recorder {
	r := &Recorder{sink: sink, seed: maphash.MakeSeed()}
	// By default the rate limit is per object, so frequent events about a job would hide a rare one of another reason.
	// Also by default, its tenth cause for waiting would be merged with the earlier ones.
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

// Event implements record.EventRecorder.
func (r *Recorder) Event(object runtime.Object, eventType, reason, message string) {
	r.AnnotatedEventf(object, nil, eventType, reason, "%s", message)
}

// Eventf implements record.EventRecorder.
func (r *Recorder) Eventf(object runtime.Object, eventType, reason, format string, args ...any) {
	r.AnnotatedEventf(object, nil, eventType, reason, format, args...)
}

// AnnotatedEventf implements record.EventRecorder. It never blocks.
func (r *Recorder) AnnotatedEventf(object runtime.Object, annotations map[string]string, eventType, reason, format string, args ...any) {
	about, err := reference.GetReference(scheme.Scheme, object)
	if err != nil {
		klog.Background().Error(err, "Cannot name the object of an event", "reason", reason)
		return
	}
	select {
	case r.backlogs[maphash.Comparable(r.seed, about.UID)%senders] <- &event{about, annotations, eventType, reason, fmt.Sprintf(format, args...), time.Now()}:
	default:
		r.dropped.Add(1)
	}
}

// Run stores events until ctx ends, and then spends up to longestFlush on those that are left. While busy reports true,
// events wait for more urgent writes.
func (r *Recorder) Run(ctx context.Context, busy func() bool) {
	var sending sync.WaitGroup
	for _, backlog := range r.backlogs {
		sending.Go(func() {
			for ctx.Err() == nil || len(backlog) > 0 {
				select {
				case e := <-backlog:
					r.send(ctx, e, busy)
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

func (r *Recorder) send(ctx context.Context, e *event, busy func() bool) {
	for ctx.Err() == nil && busy() && time.Since(e.at) < longestEventYield {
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
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: util.GenerateEventName(e.about.Name, e.at.UnixNano()), Annotations: e.annotations},
		InvolvedObject: *e.about, Type: e.eventType, Reason: e.reason, Message: e.message,
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
		Source: corev1.EventSource{Component: FieldManager}, ReportingController: FieldManager,
	}
}
