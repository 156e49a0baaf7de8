package main

import (
	"context"
	"fmt"
	"time"
)

const churnQueues, churnCohorts, churnQuota = 30, 5, 5

var (
	churnRate       = higher("Churn: Jobs a second")
	churnWrites     = lower("Churn: API writes per Job")
	churnCPU        = lower("Churn: operator CPU per Job, ms")
	churnServerCPU  = lower("Churn: API server and etcd CPU per Job, ms")
	churnReads      = lower("Churn: live reads per Job")
	churnWebhooks   = lower("Churn: webhook calls per Job")
	churnLostEvents = lower("Churn: Started events dropped")
	churnTail       = lower("Churn: last Job ends to last write, s")
)

// churn sends Jobs through many small queues, and ends each as soon as it starts.
func churn(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	if who == nobody {
		rate, err := d.churnLimit(ctx, p.churn/2)
		return figures{churnRate: rate}, err
	}
	if err := d.addChurnQueues(ctx); err != nil {
		return nil, err
	}
	before, err := d.awaitRest(ctx)
	if err != nil {
		return nil, err
	}

	began := time.Now()
	err = d.runThrough(ctx, p.churn)
	ended := time.Now()
	if err != nil {
		return nil, err
	}

	after, err := d.awaitRest(ctx)
	if err != nil {
		return nil, err
	}
	told, err := d.startedEvents(ctx)
	if err != nil {
		return nil, err
	}
	jobs, writes := float64(p.churn), after.writes[len(before.writes):]
	printWrites(writes, p.churn, "Job")
	return figures{
		churnRate:       jobs / ended.Sub(began).Seconds(),
		churnWrites:     float64(len(writes)) / jobs,
		churnCPU:        milliseconds(after.cpu-before.cpu) / jobs,
		churnServerCPU:  milliseconds(after.serverCPU-before.serverCPU) / jobs,
		churnReads:      (after.reads - before.reads) / jobs,
		churnWebhooks:   (after.webhookCalls - before.webhookCalls) / jobs,
		churnLostEvents: float64(p.churn - told),
		churnTail:       max(after.lastWrite().Sub(ended).Seconds(), 0),
	}, nil
}

func (d *driver) addChurnQueues(ctx context.Context) error {
	for i := range churnQueues {
		if err := d.addQueue(ctx, queueName(i), fmt.Sprint("cohort-", i%churnCohorts), churnQuota); err != nil {
			return err
		}
	}
	return nil
}

// runThrough submits so many Jobs to churn's queues, and completes each as soon as it has started.
func (d *driver) runThrough(ctx context.Context, count int) error {
	return together(ctx,
		func(ctx context.Context) error { return d.submit(ctx, count, churnQueues) },
		func(ctx context.Context) error { return d.endAsTheyStart(ctx, count, d.complete) })
}

// endAsTheyStart calls end for each of so many jobs, as soon as it has started.
func (d *driver) endAsTheyStart(ctx context.Context, count int, end func(ctx context.Context, name string) error) error {
	return inParallel(ctx, count, churnQueues*churnQuota, func(ctx context.Context, _ int) error {
		job, err := d.nextStart(ctx)
		if err != nil {
			return err
		}
		return end(ctx, job.name)
	})
}

// churnLimit sends the six writes that a queued Job cannot do without, and returns the Jobs a second.
func (d *driver) churnLimit(ctx context.Context, count int) (float64, error) {
	began := time.Now()
	err := inParallel(ctx, count, submitters, func(ctx context.Context, i int) error {
		job := d.newJob(i, queueName(0))
		return inTurn(ctx, job, d.queueByHand, d.startByHand, d.finishByHand)
	})
	return float64(count) / time.Since(began).Seconds(), err
}
