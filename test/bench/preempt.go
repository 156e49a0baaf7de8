package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

var (
	preemptTime  = lower("Preempt: Job created until it is unsuspended, s")
	preemptCosts = costsOf("Preempt", "victim")
)

// preempt fills a queue with small Jobs, and times a Job of high priority that needs all of it.
func preempt(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	victims := p.size(300)
	urgent := newJob(victims, queueName(0))
	urgent.Labels["kueue.x-k8s.io/priority-class"], urgent.Spec.Parallelism = "urgent", new(int32(victims))
	if who == nobody {
		return d.preemptLimit(ctx, victims, urgent)
	}
	if err := d.fillWithVictims(ctx, victims); err != nil {
		return nil, err
	}
	return preemptCosts.measure(ctx, d, victims, func() (figures, error) { return d.timePreemptor(ctx, victims, urgent) })
}

func (d *driver) timePreemptor(ctx context.Context, victims int, urgent *batchv1.Job) (figures, error) {
	running, err := d.jobs.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	watcher, err := d.jobs.Watch(ctx, metav1.ListOptions{ResourceVersion: running.ResourceVersion})
	if err != nil {
		return nil, err
	}
	defer watcher.Stop()

	began := time.Now()
	if _, err := d.jobs.Create(ctx, urgent, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	if err := d.stopVictims(ctx, watcher, victims, urgent.Name); err != nil {
		return nil, err
	}
	started, err := d.nextStart(ctx)
	return figures{preemptTime: started.at.Sub(began).Seconds()}, err
}

func (d *driver) fillWithVictims(ctx context.Context, count int) error {
	_, err := d.queues.WorkloadPriorityClasses().Create(ctx, &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000}, metav1.CreateOptions{})
	if err := errors.Join(err, d.addQueue(ctx, queueName(0), "", count)); err != nil {
		return err
	}
	_, err = d.queues.ClusterQueues().Patch(ctx, queueName(0), types.MergePatchType, []byte(`{"spec":{"preemption":{"withinClusterQueue":"LowerPriority"}}}`), metav1.PatchOptions{})
	if err := errors.Join(err, d.submit(ctx, count, 1)); err != nil {
		return err
	}
	return inParallel(ctx, count, submitters, func(ctx context.Context, _ int) error {
		job, err := d.nextStart(ctx)
		if err != nil {
			return err
		}
		return d.reportRunning(ctx, job.name)
	})
}

// stopVictims says of each Job that is suspended that its pod has gone, and fails if the preemptor starts before that.
func (d *driver) stopVictims(ctx context.Context, jobs watch.Interface, count int, preemptor string) error {
	suspended := make(chan string, count)
	return together(ctx, func(ctx context.Context) error {
		for seen := map[string]bool{}; len(seen) < count; {
			select {
			case event := <-jobs.ResultChan():
				switch job, ok := event.Object.(*batchv1.Job); {
				case !ok:
					return errors.New("the watch of Jobs has ended")
				case job.Name == preemptor && !*job.Spec.Suspend:
					return fmt.Errorf("the preemptor was started beside %d victims", count-len(seen))
				case job.Name != preemptor && *job.Spec.Suspend && !seen[job.Name]:
					seen[job.Name] = true
					suspended <- job.Name
				}
			case <-ctx.Done():
				return fmt.Errorf("waiting for the victims to be suspended: %w", ctx.Err())
			}
		}
		return nil
	}, func(ctx context.Context) error {
		return inParallel(ctx, count, submitters, func(ctx context.Context, _ int) error {
			select {
			case name := <-suspended:
				return d.reportSuspended(ctx, name)
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
}

func (d *driver) reportRunning(ctx context.Context, name string) error {
	_, err := d.jobs.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"status":{"startTime":%q,"active":1}}`, now()), metav1.PatchOptions{}, "status")
	return err
}

func (d *driver) reportSuspended(ctx context.Context, name string) error {
	d.free.Add(1)
	_, err := d.jobs.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"status":{"active":0,"conditions":[%s]}}`, condition("Suspended")), metav1.PatchOptions{}, "status")
	return err
}

// preemptLimit sends four writes for each victim: its eviction, its suspension, the report of that, and the release of its quota.
func (d *driver) preemptLimit(ctx context.Context, victims int, urgent *batchv1.Job) (figures, error) {
	err := inParallel(ctx, victims, submitters, func(ctx context.Context, i int) error {
		job := newJob(i, queueName(0))
		return errors.Join(inTurn(ctx, job, d.queueByHand, d.startByHand), d.reportRunning(ctx, job.Name))
	})
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := d.queueByHand(ctx, urgent); err != nil {
		return nil, err
	}
	err = inParallel(ctx, victims, submitters, func(ctx context.Context, i int) error {
		name := newJob(i, "").Name
		evictErr := d.patchStatus(ctx, name, fmt.Appendf(nil, `{"status":{"conditions":[%s,%s]}}`, admitted(), condition("Evicted")))
		_, err := d.jobs.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"suspend":true}}`), metav1.PatchOptions{})
		return errors.Join(evictErr, err, d.reportSuspended(ctx, name),
			d.patchStatus(ctx, name, fmt.Appendf(nil, `{"status":{"admission":null,"conditions":[%s]}}`, condition("Evicted"))))
	})
	if err := errors.Join(err, d.startByHand(ctx, urgent)); err != nil {
		return nil, err
	}
	return figures{preemptTime: time.Since(began).Seconds()}, nil
}
