// Package write is the one way to change an object. A change is a single request that carries the
// resourceVersion its decision read, so it is stored whole or not at all. Its events, counters and
// log lines follow only once the server has accepted a real change.
package write

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/lru"
)

const (
	// FieldManager is the name under which the API server records our writes.
	FieldManager = "sluice"

	requestTimeout = 30 * time.Second
	// A Writer remembers this many replaced versions, and as many warnings. Forgetting one only costs a conflict or a
	// repeated warning.
	remembered = 1 << 15
)

// ErrNotLeading means that a write was not sent, because the right to write has run out.
var ErrNotLeading = errors.New("this replica no longer holds the leader lease")

// ErrStale means that a decision rests on an old copy of an object, so nothing was sent. Like a conflict, it is
// routine: the sync runs again once the cache has caught up.
var ErrStale = errors.New("the cache is behind")

// Stale reports whether err says that a decision rested on an old copy of an object, whether the API server or Sluice found out.
func Stale(err error) bool {
	return errors.Is(err, ErrStale) || apierrors.IsConflict(err)
}

// Options configure a Writer.
type Options struct {
	// Recorder receives the events.
	Recorder record.EventRecorder
	// AllEvents turns on the events made by Detail.
	AllEvents bool
	// Until returns the moment at which the right to write ends. If nil, it never does.
	Until func() time.Time
	// Regain, unless it is nil, is called when that moment has passed. It returns once the right is back, or ctx has ended.
	Regain func(ctx context.Context)
	// FieldManager, unless it is empty, replaces the operator's.
	FieldManager string
}

// Writer has what all writes share. It is safe for concurrent use.
type Writer struct {
	opts Options
	load load
	// replaced maps a UID to the resourceVersion that we know to be outdated.
	replaced *lru.Cache
	// warned maps a UID to the last warning of each reason that was emitted without a write.
	warned *lru.Cache
}

// New returns a Writer.
func New(opts Options) *Writer {
	opts.FieldManager = cmp.Or(opts.FieldManager, FieldManager)
	return &Writer{opts: opts, replaced: lru.New(remembered), warned: lru.New(remembered)}
}

// Outdated reports whether obj is a version that has been replaced, as a cache still shows for a moment
// after a write. Only our own recent writes are known, so false does not prove that obj is current.
func (w *Writer) Outdated(obj metav1.Object) bool {
	version, _ := w.replaced.Get(obj.GetUID())
	return version == obj.GetResourceVersion()
}

// Refused reports whether err proves that a write was not stored. After any other error it may have been.
func Refused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return errors.Is(err, ErrNotLeading) || errors.Is(err, ErrStale)
	}
	code := status.Status().Code
	return code >= 400 && code < 500 && code != http.StatusRequestTimeout || TooLarge(err)
}

// Denied reports whether err is a refusal that trying again will not lift by itself, so that somebody should be told.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || TooLarge(err)
}

// TooLarge reports whether an object passed a limit of the API server or of etcd. The latter has no status code of its own.
func TooLarge(err error) bool {
	status, _ := errors.AsType[*apierrors.StatusError](err)
	return apierrors.IsRequestEntityTooLargeError(err) || status != nil && status.ErrStatus.Code == http.StatusInternalServerError &&
		(strings.Contains(status.ErrStatus.Message, "request is too large") || strings.Contains(status.ErrStatus.Message, "message larger than max"))
}

// Postponed is the error of a write that was not sent, because it must wait for something else.
type Postponed struct {
	// Notify arranges for retry to be called once the wait is over.
	Notify func(retry func())
}

func (*Postponed) Error() string { return "the write has to wait for another" }

type informingKey struct{}

// Informing marks the writes made with the returned context as ones that only tell people something.
// They give way to writes that start and stop jobs.
func Informing(ctx context.Context) context.Context {
	return context.WithValue(ctx, informingKey{}, true)
}

// GiveWay is Informing for a caller that must not wait while it has a lock. It gives way now, so that the writes need not.
func (w *Writer) GiveWay(ctx context.Context) context.Context {
	w.load.awaitUrgent()
	return context.WithValue(ctx, informingKey{}, false)
}

// send makes one request for the object that was read, which is nil for a create. It reports whether a change was stored.
func (w *Writer) send(ctx context.Context, read metav1.Object, request func(context.Context) (changed bool, err error), effects []Effect) (bool, error) {
	if w.opts.Regain != nil && time.Until(w.opts.Until()) <= 0 {
		w.opts.Regain(ctx)
		if ctx.Err() == nil {
			// What the decision rests on was read before the pause.
			return false, ErrStale
		}
	}
	if waits, informs := ctx.Value(informingKey{}).(bool); waits {
		w.load.awaitUrgent()
	} else if !informs {
		w.load.begin()
		defer w.load.end()
	}
	if read != nil && w.Outdated(read) {
		return false, ErrStale
	}
	ctx, cancel, err := w.limit(ctx)
	if err != nil {
		return false, err
	}
	defer cancel()
	changed, err := request(ctx)
	changed = changed && err == nil
	if read != nil && changed {
		w.replaced.Add(read.GetUID(), read.GetResourceVersion())
	}
	if changed {
		for _, effect := range effects {
			effect(w)
		}
	}
	return changed, err
}

// limit returns a context that ends when the right to write does, since the client may throttle or retry a request for a while.
func (w *Writer) limit(ctx context.Context) (context.Context, context.CancelFunc, error) {
	left := requestTimeout
	if ctx.Err() != nil {
		left = 0
	}
	if w.opts.Until != nil {
		left = min(left, time.Until(w.opts.Until()))
	}
	if left <= 0 {
		return nil, nil, ErrNotLeading
	}
	// A shutdown does not cancel the request, since it could then still be stored after the lease has been handed over.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), left)
	return ctx, cancel, nil
}

// Create runs create, which is given the options to send.
func Create[T any](ctx context.Context, w *Writer, create func(context.Context, metav1.CreateOptions) (T, error), effects ...Effect) (T, error) {
	var stored T
	wrote, err := w.send(ctx, nil, func(ctx context.Context) (_ bool, err error) {
		stored, err = create(ctx, metav1.CreateOptions{FieldManager: w.opts.FieldManager})
		return true, err
	}, effects)
	logWrite(ctx, "create", stored, Spec, wrote, err)
	return stored, err
}

// Delete runs remove, which is given options that name exactly the version that was read and leave
// dependents to the garbage collector. An object that is already gone is no error.
func Delete(ctx context.Context, w *Writer, read metav1.Object, remove func(context.Context, metav1.DeleteOptions) error, effects ...Effect) error {
	wrote, err := w.send(ctx, read, func(ctx context.Context) (bool, error) {
		// Deleting an object that is already terminating leaves its version as it is.
		return read.GetDeletionTimestamp() == nil, remove(ctx, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: new(read.GetUID()), ResourceVersion: new(read.GetResourceVersion())},
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	}, effects)
	logWrite(ctx, "delete", read, Spec, wrote, err)
	if wrote && len(read.GetFinalizers()) == 0 {
		logRemoval(ctx, read)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Patcher is the part of a typed, dynamic or metadata client that patches.
type Patcher[T metav1.Object] interface {
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
}

func sendPatch[T metav1.Object](ctx context.Context, w *Writer, client Patcher[T], read metav1.Object, part Part, pt types.PatchType, body []byte, effects []Effect) (stored T, wrote bool, err error) {
	wrote, err = w.send(ctx, read, func(ctx context.Context) (_ bool, err error) {
		stored, err = client.Patch(ctx, read.GetName(), pt, body, metav1.PatchOptions{FieldManager: w.opts.FieldManager}, part.subresources()...)
		if err != nil {
			return false, err
		}
		// Removing the last finalizer deletes the object, and the reply has no new version.
		gone := stored.GetDeletionTimestamp() != nil && len(stored.GetFinalizers()) == 0 && len(read.GetFinalizers()) > 0
		if gone {
			logRemoval(ctx, read)
		}
		return gone || stored.GetResourceVersion() != read.GetResourceVersion(), nil
	}, effects)
	logWrite(ctx, "patch", read, part, wrote, err)
	return stored, wrote, err
}
