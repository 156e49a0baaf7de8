package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/informers"
	batchlisters "k8s.io/client-go/listers/batch/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

var suite = harness.Suite{Controllers: []cluster.Controller{cluster.LeaderWorkerSet}}

func TestMain(m *testing.M) { suite.Main(m) }

const (
	// patience is how long a run may make no headway. An informer's longest backoff is a minute.
	patience = 90 * time.Second
	// mostKills of a run count as headway. No one step needs more.
	mostKills = 100
)

// run is one test: a namespace, two replicas behind proxies, and users who see the cluster as it is.
type run struct {
	*harness.Env
	faults   *injector
	replicas *replicas

	jobs      batchlisters.JobNamespaceLister
	pods      corelisters.PodNamespaceLister
	workloads cache.Indexer

	// playing ends when the stories are given up.
	playing          context.Context
	steps, evictions atomic.Int64
}

func begin(t *testing.T, flags ...string) *run {
	t.Helper()
	r := new(run)
	ctx, cancel := context.WithCancel(context.Background())
	// This comes first in order to run last: the closing checks need the replicas.
	t.Cleanup(func() {
		cancel()
		if r.replicas != nil {
			r.replicas.stop()
		}
	})
	r.Env = suite.SerialWithoutOperator(t).Env
	log, err := os.Create(filepath.Join(r.Cluster.Dir, r.Namespace+"-faults.log"))
	r.Must(err)
	r.faults = newInjector(r.Namespace, log)
	r.replicas, err = startReplicas(ctx, r.Cluster, r.faults, flags)
	r.Must(err)
	t.Cleanup(func() {
		if err := errors.Join(r.replicas.alive(), log.Close()); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log("the faults are listed in", log.Name())
		}
	})
	r.WatchPromises()
	r.startCaches(ctx)
	return r
}

const byOwner = "owner"

func (r *run) startCaches(ctx context.Context) {
	factory := informers.NewSharedInformerFactoryWithOptions(r.Kube, 0, informers.WithNamespace(r.Namespace))
	r.jobs, r.pods = factory.Batch().V1().Jobs().Lister().Jobs(r.Namespace), factory.Core().V1().Pods().Lister().Pods(r.Namespace)
	workloads := kueueinformers.NewWorkloadInformer(versioned.NewForConfigOrDie(r.Cluster.Config), r.Namespace, 0, cache.Indexers{
		byOwner: func(object any) (uids []string, _ error) {
			for _, owner := range object.(*kueue.Workload).OwnerReferences {
				uids = append(uids, string(owner.UID))
			}
			return uids, nil
		},
	})
	r.workloads = workloads.GetIndexer()
	_, err := workloads.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(old, cur any) {
		if evicted := is("Evicted"); !evicted(old.(*kueue.Workload)) && evicted(cur.(*kueue.Workload)) {
			r.evictions.Add(1)
		}
	}})
	r.Must(err)
	factory.StartWithContext(ctx)
	go workloads.RunWithContext(ctx)
}

// play tells the stories under a plan, so many at a time. After the last there are no more faults.
func (r *run) play(faults plan, atOnce int, stories ...func()) {
	r.T.Helper()
	var giveUp context.CancelCauseFunc
	r.playing, giveUp = context.WithCancelCause(r.Ctx)
	var background, users sync.WaitGroup
	background.Go(func() { giveUp(r.replicas.supervise(r.playing)) })
	background.Go(func() { giveUp(r.awaitStandstill()) })

	r.faults.follow(faults)
	turns := make(chan struct{}, atOnce)
	for _, story := range stories {
		turns <- struct{}{}
		if r.playing.Err() != nil {
			break
		}
		users.Go(func() {
			defer func() { <-turns }()
			story()
		})
	}
	users.Wait()
	r.faults.follow(noFaults)
	giveUp(nil)
	background.Wait()
	if err := context.Cause(r.playing); !errors.Is(err, context.Canceled) {
		r.T.Fatal(errors.Join(err, r.replicas.alive()))
	}
	r.Must(r.replicas.finish(r.Ctx))
}

func (r *run) awaitStandstill() error {
	headway := func() int64 { return r.steps.Load() + int64(min(r.faults.count(killBefore, killAfter), mostKills)) }
	for last, since := headway(), time.Now(); time.Since(since) < patience; {
		select {
		case <-r.playing.Done():
			return nil
		case <-time.After(time.Second):
		}
		if now := headway(); now != last {
			last, since = now, time.Now()
		}
	}
	return fmt.Errorf("no story has moved for %s", patience)
}

// until is one step of a story. Users repeat what fails, since a kill breaks calls to the webhooks too.
// If the run is given up, it says what the story waited for and ends its goroutine.
func (r *run) until(what string, try func() error) {
	for pause, err := 20*time.Millisecond, try(); err != nil; pause, err = min(2*pause, 200*time.Millisecond), try() {
		select {
		case <-r.playing.Done():
			r.T.Errorf("waited for %s: %v", what, err)
			runtime.Goexit()
		case <-time.After(pause):
		}
	}
	r.steps.Add(1)
}
