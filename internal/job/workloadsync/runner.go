package workloadsync

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/kube/livepods"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// createsRemembered bounds Runner.created. Forgetting a Workload that the cache has yet to show costs one refused create.
const createsRemembered = 512

// Options are those that the jobs and pods controllers share.
type Options struct {
	Settings
	Clock clock.PassiveClock
	Pods  *livepods.Cache
	// WorkloadCreated is told how long an unedited job waited for its Workload.
	WorkloadCreated func(jobKind string, wl *kueue.Workload, took time.Duration)
}

// Runner carries out the plans of one controller, whose loop has keys of type K.
type Runner[K comparable] struct {
	*Store
	opts      Options
	loop      *loop.Loop[K]
	planner   Planner
	readiness *ReadinessReporter
	// created has the names of the latest Workloads that we may have made.
	created *lru.Cache
	quotas  *objectQuotas[K]

	mu sync.Mutex
	// waiting has the keys that asked for SyncOnChange, by the name of the Workload. Its next event removes them.
	waiting map[cache.ObjectName]map[K]bool
}

// NewRunner must be called before the factories start. The controller must pass Workload events on to WorkloadChanged.
func NewRunner[K comparable](syncs *loop.Loop[K], factory kueueinformers.SharedInformerFactory, kubeFactory informers.SharedInformerFactory, writes write.Workloads, opts Options) (*Runner[K], error) {
	quotas, err := newObjectQuotas(syncs, kubeFactory)
	return &Runner[K]{
		Store: NewStore(factory, writes), opts: opts, loop: syncs, readiness: NewReadinessReporter(opts.PodsReady),
		planner: Planner{Settings: opts.Settings, Classes: NewClasses(factory, kubeFactory), Flavors: factory.Kueue().V1beta2().ResourceFlavors().Lister()},
		created: lru.New(createsRemembered), waiting: map[cache.ObjectName]map[K]bool{}, quotas: quotas,
	}, err
}

// Planner returns a Planner for the present moment.
func (r *Runner[K]) Planner() Planner {
	planner := r.planner
	planner.Now = r.opts.Clock.Now()
	return planner
}

// Named is Cached, except that it also finds a Workload that we have only just made.
func (r *Runner[K]) Named(ctx context.Context, namespace, name string) (*kueue.Workload, error) {
	wl := r.Cached(namespace, name)
	if _, created := r.created.Get(cache.NewObjectName(namespace, name)); wl == nil && created {
		return r.Live(ctx, namespace, name)
	}
	return wl, nil
}

// Run carries out each plan for key, whatever becomes of the others. It hands the controller's own steps to do, which
// reports whether the plan goes on.
func (r *Runner[K]) Run(ctx context.Context, key K, do func(context.Context, Step) (goOn bool, _ error), plans ...Plan) error {
	var failures []error
	for _, plan := range plans {
		for _, step := range plan.Steps() {
			goOn, err := r.do(ctx, key, step, do)
			failures = append(failures, err)
			if !goOn {
				break
			}
		}
	}
	return errors.Join(failures...)
}

func (r *Runner[K]) do(ctx context.Context, key K, step Step, other func(context.Context, Step) (bool, error)) (goOn bool, err error) {
	switch step := step.(type) {
	case error:
		return true, step
	case Aside:
		return true, r.Run(ctx, key, other, step.Plan)
	case Warn:
		r.Writer.Warn(step.About, step.Reason, step.Message)
	case Wait:
		klog.FromContext(ctx).V(3).Info("Waiting", "key", key, "for", step.For)
	case SyncAfter:
		r.loop.AddAfter(key, step.Delay)
	case SyncOnChange:
		r.syncOnChange(key, step.Workload)
	case ConfirmWorkload:
		err = r.Confirm(ctx, step.Name.Namespace, step.Name.Name, step.Cached)
	case ReportReadiness:
		if again := r.readiness.Report(step.Want, step.Found, r.opts.Clock.Now()); again > 0 {
			r.loop.AddAfter(key, again)
		}
	case Create:
		if made, err := r.hasMadeSlice(ctx, step); made || err != nil {
			return false, err
		}
		if full := r.quotas.whyFull(key, step.Workload.Namespace); full != "" {
			r.Writer.Warn(step.Job, "FailedCreate", full)
			return false, nil
		}
		err = r.create(ctx, step)
	case Update:
		wrote, err := r.Update(ctx, step.Read, step.Want, step.Effects...)
		return !wrote && err == nil, err
	case WriteStatus:
		// Most syncs change nothing, and comparing is far cheaper than making an empty patch.
		if !reflect.DeepEqual(step.Read.Status, step.Want.Status) {
			_, err = r.Status(ctx, step.Read, step.Want, step.Effects...)
		}
		return false, err
	case Delete:
		err = r.Delete(ctx, step.Workload, step.Effects...)
	case DropFinalizer:
		if step.Workload.Status.Admission == nil || !r.opts.Pods.AnyLive(step.Workload) {
			err = r.RemoveFinalizer(ctx, step.Workload)
		}
	default:
		return other(ctx, step)
	}
	return err == nil, err
}

func (r *Runner[K]) create(ctx context.Context, step Create) error {
	measure := write.Then(func() {
		if !step.Since.IsZero() {
			r.opts.WorkloadCreated(step.Job.Kind, step.Workload, r.opts.Clock.Since(step.Since))
		}
	})
	_, err := r.Create(ctx, step.Workload, measure, write.Detail(write.Normal(step.Job, "CreatedWorkload", "Created Workload "+step.Workload.Name)))
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		// The job is about to be deleted with its namespace.
		return nil
	}
	if !write.Refused(err) {
		r.created.Add(cache.MetaObjectToName(step.Workload), nil)
		if workload.Elastic(step.Workload) {
			r.created.Add(positionOf(step), step.Workload.Name)
		}
	}
	r.WarnIfRefused(step.Job, "FailedCreate", err)
	return err
}

// slicePosition is where a slice stands in the chain of its job.
type slicePosition struct {
	job         types.UID
	predecessor string
}

func positionOf(step Create) slicePosition {
	return slicePosition{step.Job.UID, workload.Predecessor(step.Workload)}
}

// hasMadeSlice reports whether the step is for a slice that exists under another name, which the sync has not seen yet. Unlike other
// Workloads, a slice has a name that depends on when it is made, so the API server would not refuse the second.
func (r *Runner[K]) hasMadeSlice(ctx context.Context, step Create) (bool, error) {
	name, made := r.created.Get(positionOf(step))
	if !made {
		return false, nil
	}
	earlier, err := r.Live(ctx, step.Workload.Namespace, name.(string))
	return earlier != nil && !workload.Is(earlier, workload.Finished), err
}

func (r *Runner[K]) syncOnChange(key K, wl *kueue.Workload) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Cached(wl.Namespace, wl.Name) != wl {
		// Either the event has passed already, or wl was read live. In that case no event comes if wl is deleted
		// while the watch is down.
		r.loop.AddAfter(key, Recheck)
		return
	}
	name := cache.MetaObjectToName(wl)
	if r.waiting[name] == nil {
		r.waiting[name] = map[K]bool{}
	}
	r.waiting[name][key] = true
}

// WorkloadChanged must be called for each event of a Workload while the controller runs.
func (r *Runner[K]) WorkloadChanged(old, cur *kueue.Workload) {
	r.readiness.WorkloadChanged(old, cur)
	if old == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.waiting[cache.MetaObjectToName(old)] {
		r.loop.Add(key)
	}
	delete(r.waiting, cache.MetaObjectToName(old))
}
