package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
)

const (
	// forgetting is how long the operator takes to drop a report, counted in the time that it took to answer.
	forgetting = 30
	firstAsks  = 5
)

var (
	whyFirst         = lower("Why: answer after a rest, ms")
	whyAgain         = lower("Why: answer in a loop, ms")
	whyWorst         = lower("Why: 99th percentile of that, ms")
	whyList          = lower("Why: list of all jobs after a rest, ms")
	whyCPU           = lower("Why: operator CPU in the loop, % of a core")
	whyHandOverAlone = lower("Why: hand-over with nobody asking, ms")
	whyHandOver      = lower("Why: hand-over during the loop, ms")
	whyMemory        = lower("Why: rise in peak memory, MiB")
)

// why asks about the last Job of a backlog, after a rest and in a loop, and times hand-overs with and without that loop.
func why(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	explainer, err := client.New(d.cluster.Config)
	if err := errors.Join(err, d.addQueue(ctx, queueName(0), "", 1), d.submit(ctx, p.backlog, 1)); err != nil {
		return nil, err
	}
	running, startErr := d.nextStart(ctx)
	last := newJob(p.backlog, queueName(0))
	// The rest puts it behind all others, since Jobs of one second are in no order.
	_, restErr := d.awaitRest(ctx)
	_, createErr := d.jobs.Create(ctx, last, metav1.CreateOptions{})
	filled, lastErr := d.awaitRest(ctx)
	if err := errors.Join(startErr, restErr, createErr, lastErr); err != nil {
		return nil, err
	}
	ask := func(ctx context.Context) (time.Duration, error) { return d.ask(ctx, explainer, last.Name) }
	handOvers := func(ctx context.Context) (_ float64, err error) {
		var waits []float64
		for range min(p.handOvers, (p.backlog-1)/2) {
			ending := time.Now()
			if err := d.complete(ctx, running.name); err != nil {
				return 0, err
			}
			if running, err = d.nextStart(ctx); err != nil {
				return 0, err
			}
			waits = append(waits, milliseconds(running.at.Sub(ending)))
			time.Sleep(pause)
		}
		return median(waits), nil
	}

	f := figures{}
	var firsts []float64
	for range firstAsks {
		took, err := ask(ctx)
		if err != nil {
			return f, err
		}
		firsts = append(firsts, milliseconds(took))
		time.Sleep(min(forgetting*took, time.Minute))
	}
	f[whyFirst] = median(firsts)
	began := time.Now()
	if jobs, err := explainer.Jobs(ctx, client.Scope{Namespace: namespace}, api.Filter{}); err != nil || jobs.Unanswered != "" {
		return f, errors.Join(errors.New("the operator did not list the jobs"), err)
	}
	f[whyList] = milliseconds(time.Since(began))
	if f[whyHandOverAlone], err = handOvers(ctx); err != nil {
		return f, err
	}

	before, err := d.readOperator()
	if err != nil {
		return f, err
	}
	var answers []float64
	var done atomic.Bool
	began = time.Now()
	err = together(ctx,
		func(ctx context.Context) (err error) {
			defer done.Store(true)
			f[whyHandOver], err = handOvers(ctx)
			return err
		},
		func(ctx context.Context) error {
			for {
				took, err := ask(ctx)
				answers = append(answers, milliseconds(took))
				if err != nil || done.Load() {
					return err
				}
			}
		})
	after, readErr := d.readOperator()
	if err := errors.Join(err, readErr); err != nil {
		return f, err
	}
	slices.Sort(answers)
	f[whyAgain], f[whyWorst] = median(answers), answers[len(answers)*99/100]
	f[whyCPU] = 100 * (after.cpu - before.cpu).Seconds() / time.Since(began).Seconds()
	f[whyMemory] = float64(after.peakMemory-filled.peakMemory) / (1 << 20)
	return f, nil
}

// ask makes the requests of kubectl sluice why, for a Job that waits.
func (d *driver) ask(ctx context.Context, explainer *client.Client, name string) (time.Duration, error) {
	began := time.Now()
	job, err := d.jobs.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return 0, err
	}
	job.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("Job"))
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
	if err != nil {
		return 0, err
	}
	answer, err := explainer.Why(ctx, &unstructured.Unstructured{Object: fields})
	if err == nil && answer.Position == 0 {
		err = fmt.Errorf("the answer has no position: %s. %s", answer.Cause, answer.Unanswered)
	}
	return time.Since(began), err
}
