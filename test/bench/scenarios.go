package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	churnQueues, churnCohorts, churnQuota = 30, 5, 5
	// pause lets what follows one hand-over end before the next.
	pause = 500 * time.Millisecond
)

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// churn sends Jobs through many small queues, and ends each as soon as it starts.
func churn(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	for i := range churnQueues {
		if err := d.addQueue(ctx, queueName(i), fmt.Sprint("cohort-", i%churnCohorts), churnQuota); err != nil {
			return nil, err
		}
	}
	before, err := d.awaitRest(ctx)
	if err != nil {
		return nil, err
	}

	began := time.Now()
	err = together(ctx,
		func(ctx context.Context) error { return d.submit(ctx, p.churn, churnQueues) },
		func(ctx context.Context) error {
			return inParallel(ctx, p.churn, churnQueues*churnQuota, func(ctx context.Context, _ int) error {
				job, err := d.nextStart(ctx)
				if err != nil {
					return err
				}
				return d.complete(ctx, job.name)
			})
		})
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
	printWrites(writes, p.churn)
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

// backlog keeps many Jobs behind one CPU, and times what gives some of them quota. After a failure it
// returns what it has measured so far.
func backlog(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	if err := d.addQueue(ctx, queueName(0), "", 1); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := d.submit(ctx, p.backlog, 1); err != nil {
		return nil, err
	}
	running, startErr := d.nextStart(ctx)
	filled, restErr := d.awaitRest(ctx)
	if err := errors.Join(startErr, restErr); err != nil {
		return nil, err
	}
	printWrites(filled.writes, p.backlog)
	f := figures{fillTime: filled.lastWrite().Sub(began).Seconds()}

	var waits []float64
	for range p.handOvers {
		ending := time.Now()
		if err := d.complete(ctx, running.name); err != nil {
			return f, err
		}
		if running, err = d.nextStart(ctx); err != nil {
			return f, err
		}
		waits = append(waits, milliseconds(running.at.Sub(ending)))
		time.Sleep(pause)
	}
	f[handOver] = median(waits)

	first, err := d.awaitRest(ctx)
	if err != nil {
		return f, err
	}
	d.operator.Kill()
	if err := errors.Join(d.complete(ctx, running.name), d.startOperator(ctx)); err != nil {
		return f, err
	}
	if running, err = d.nextStart(ctx); err != nil {
		return f, err
	}
	f[restart] = running.at.Sub(d.operator.Started).Seconds()

	if _, err := d.awaitRest(ctx); err != nil {
		return f, err
	}
	arrival := time.Now()
	if err := d.raiseQuota(ctx, queueName(0), 1, 1+p.burst); err != nil {
		return f, err
	}
	for range p.burst {
		if running, err = d.nextStart(ctx); err != nil {
			return f, err
		}
	}
	f[burstRate] = float64(p.burst) / running.at.Sub(arrival).Seconds()

	second, err := d.awaitRest(ctx)
	if err != nil {
		return f, err
	}
	f[peakMemory] = float64(max(first.peakMemory, second.peakMemory)) / (1 << 20)
	told, err := d.startedEvents(ctx)
	if err == nil {
		f[burstLostEvents] = float64(2 + p.handOvers + p.burst - told)
	}
	return f, err
}
