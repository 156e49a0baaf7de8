// Package responder answers QueueReviews, on every replica. Every answer comes from a report, which is made by copying the engine, reading
// the copy and then playing it forward in time. Concurrent questions share one report, making reports takes a bounded share of a core, and
// none is kept once nobody asks.
package responder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/inventory"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/packed"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/workload"
)

const (
	// answerTimeout is shorter than the webhook's timeout of ten seconds.
	answerTimeout = 8 * time.Second
	// watchLag is how long a question waits for our cache to show the version of a Workload that the user has read.
	watchLag = 2 * time.Second
)

// Options are what a Responder reads.
type Options struct {
	// Fork returns the engine's Workloads, and all else that it has observed.
	Fork         func() (engine.Snapshot, []metav1.Object)
	Cluster      lint.Cluster
	Workloads    kueuelisters.WorkloadLister
	Reservations sluicelisters.NodeReservationLister
	Kinds        *registry.Registry
	Access       kubernetes.Interface
	Devices      inventory.Config
}

// Responder answers QueueReviews while Run runs.
type Responder struct {
	opts    Options
	reports *reportCache
	// present has reports without a forecast, so that a question about queues neither causes one nor waits for one.
	present *reportCache
	rights  *auth.Rights
	// lists throttles the answers whose cost grows with the cluster.
	lists *throttle
	// trials throttles the work that copies the engine for a single question.
	trials *throttle
}

// New returns a Responder. It starts no goroutine.
func New(opts Options) *Responder {
	r := &Responder{opts: opts, rights: auth.New(opts.Access, auth.Keep{Yes: rightsMaxAge, No: rightsMaxAge}), lists: newThrottle(), trials: newThrottle()}
	r.present = newReportCache(func(ctx context.Context) *report {
		snapshot, objects := opts.Fork()
		return newPresentReport(ctx, opts.Cluster.Config, snapshot, objects, time.Now())
	})
	r.reports = newReportCache(func(ctx context.Context) *report { return r.play(ctx, nil) })
	return r
}

// play makes a report with a forecast, from a copy of the engine to which the tried Workloads are added.
func (r *Responder) play(ctx context.Context, tried []*kueue.Workload) *report {
	snapshot, objects := r.opts.Fork()
	for _, wl := range tried {
		objects = append(objects, wl)
	}
	ctx, cancel := context.WithTimeout(ctx, longestForecast)
	defer cancel()
	return newReport(ctx, r.opts.Cluster.Config, snapshot, objects, time.Now())
}

// Run makes reports until ctx ends. The engine must have been shown all objects.
func (r *Responder) Run(ctx context.Context) {
	var caches sync.WaitGroup
	caches.Go(func() { r.present.run(ctx) })
	r.reports.run(ctx)
	caches.Wait()
}

// Answer returns the packed answer to a question that a user asks in a namespace.
func (r *Responder) Answer(ctx context.Context, user authenticationv1.UserInfo, namespace string, question sluice.QueueReviewSpec) (data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	switch who := (asker{r.rights, user, namespace}); question.Question {
	case sluice.QuestionWhy:
		data, err = pack(r.why(ctx, who, question))
	case sluice.QuestionKind:
		kinds := r.opts.Kinds
		selected, selectErr := kinds.Selects(ctx, namespace)
		data, err = pack(api.Queued{Namespace: selected, Kind: kinds.Queues(schema.ParseGroupKind(question.Kind)), Pods: kinds.Queues(jobkind.PodKind)}, selectErr)
	case sluice.QuestionRules:
		data, err = pack(r.rules(ctx, who, question))
	case sluice.QuestionTrial:
		data, err = pack(r.trial(ctx, who, question))
	case sluice.QuestionNodes:
		data, err = pack(r.nodes(ctx, who))
	case sluice.QuestionJobs:
		data, err = r.jobs(ctx, who, question)
	case sluice.QuestionQueues:
		data, err = r.queues(ctx, who, question)
	default:
		err = fmt.Errorf("spec.question is %q, which this operator does not know", question.Question)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the operator is starting or busy, and found no answer within %s", answerTimeout)
	}
	return data, err
}

func pack(answer any, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return packed.Encode(answer)
}

// atLeast reports whether wl is as new as version. A version that is empty or cannot be compared is always satisfied.
func atLeast(wl *kueue.Workload, version string) bool {
	order, err := resourceversion.CompareResourceVersion(wl.ResourceVersion, version)
	return err != nil || order >= 0
}

func (r *Responder) why(ctx context.Context, who asker, question sluice.QueueReviewSpec) (*api.Why, error) {
	var wl *kueue.Workload
	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, watchLag, true, func(context.Context) (bool, error) {
		wl, _ = r.opts.Workloads.Workloads(who.namespace).Get(question.Workload) // It fails only for one that is not there.
		return wl != nil && atLeast(wl, question.ResourceVersion), nil
	})
	if err != nil {
		return nil, fmt.Errorf("the operator has not seen that version of Workload %q", question.Workload)
	}
	readable := func(namespace string) bool { return who.mayRead(ctx, namespace) }
	why, err := r.explain(ctx, wl, question.ResourceVersion, readable)
	if err != nil {
		return nil, err
	}
	why.Preemptor = r.preemptorOf(wl, readable)
	return why, nil
}

// explain answers from a report that has at least the version of wl that the user has read, unless wl itself says all.
func (r *Responder) explain(ctx context.Context, wl *kueue.Workload, version string, readable func(namespace string) bool) (*api.Why, error) {
	if workload.MayRun(wl) && wl.ResourceVersion == version && !r.anyReservation() {
		// Only a NodeReservation makes it worth a forecast to explain a job that is known to run.
		return &api.Why{Basis: api.Basis{Time: metav1.Now()}, Job: api.StoredJob(wl), Notes: r.mistakesOf(wl)}, nil
	}
	at := -1
	if !workload.Is(wl, workload.Finished) {
		latest, err := r.reports.get(ctx, func(latest *report) bool {
			at = latest.find(wl.UID)
			return at >= 0 && atLeast(latest.rows[at].Workload, version)
		})
		if err != nil {
			return nil, err
		}
		if at >= 0 {
			why := latest.why(at, readable)
			why.Notes = append(why.Notes, r.mistakesOf(wl)...)
			return why, nil
		}
	}
	return &api.Why{Basis: api.Basis{Time: metav1.Now()}, Job: api.StoredJob(wl)}, nil
}

func (r *Responder) anyReservation() bool {
	all, _ := r.opts.Reservations.List(labels.Everything()) // A lister never fails to list.
	return slices.ContainsFunc(all, func(reservation *sluice.NodeReservation) bool { return reservation.Spec.Until.After(time.Now()) })
}

// mistakesOf returns the likely mistakes in a Workload, and those in its queues that can keep it from starting.
func (r *Responder) mistakesOf(wl *kueue.Workload) (notes []string) {
	cluster := r.opts.Cluster
	found := cluster.InWorkload(wl)
	if local, err := cluster.LocalQueues.LocalQueues(wl.Namespace).Get(wl.Spec.QueueName); err == nil {
		ofQueues := cluster.InQueue(local)
		if queue, err := cluster.ClusterQueues.Get(local.Spec.ClusterQueue); err == nil {
			ofQueues = append(ofQueues, cluster.InQueue(queue)...)
		}
		for _, mistake := range ofQueues {
			if mistake.Code == lint.MissingObject || mistake.Code == lint.ClashingFlavors {
				found = append(found, mistake)
			}
		}
	}
	for _, mistake := range found {
		notes = append(notes, mistake.Message)
	}
	return notes
}
