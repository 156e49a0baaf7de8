package main

import (
	"context"
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"
)

// pause lets what follows one hand-over end before the next.
const pause = 500 * time.Millisecond

var (
	fillTime        = lower("Backlog: first Job created to last write, s")
	handOver        = lower("Backlog: a Job ends, the next is unsuspended, ms")
	peakMemory      = lower("Backlog: peak memory, MiB")
	restart         = lower("Backlog: restart to first admission, s")
	burstRate       = higher("Backlog: starts a second when quota arrives")
	burstLostEvents = lower("Backlog: Started events dropped")
)

// backlog keeps many Jobs behind one CPU, and times what gives some of them quota. After a failure it
// returns what it has measured so far.
func backlog(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	if who == nobody {
		return d.backlogLimit(ctx, p)
	}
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
	printWrites(filled.writes, p.backlog, "Job")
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

// backlogLimit times the four writes of a hand-over that depend on each other, and then the two of each start.
func (d *driver) backlogLimit(ctx context.Context, p plan) (figures, error) {
	jobs := make([]*batchv1.Job, 1+p.handOvers+p.burst)
	err := inParallel(ctx, len(jobs), submitters, func(ctx context.Context, i int) error {
		jobs[i] = newJob(i, queueName(0))
		return d.queueByHand(ctx, jobs[i])
	})
	if err != nil {
		return nil, err
	}
	if err := d.startByHand(ctx, jobs[0]); err != nil {
		return nil, err
	}
	var waits []float64
	for i := range p.handOvers {
		time.Sleep(pause)
		ending := time.Now()
		if err := errors.Join(d.finishByHand(ctx, jobs[i]), d.startByHand(ctx, jobs[i+1])); err != nil {
			return nil, err
		}
		waits = append(waits, milliseconds(time.Since(ending)))
	}
	arrival, waiting := time.Now(), jobs[1+p.handOvers:]
	err = inParallel(ctx, len(waiting), submitters, func(ctx context.Context, i int) error { return d.startByHand(ctx, waiting[i]) })
	return figures{handOver: median(waits), burstRate: float64(len(waiting)) / time.Since(arrival).Seconds()}, err
}
