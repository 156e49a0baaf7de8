package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const queuesInCohort = 50

var (
	queuesTime  = lower("New queues: until a Job runs in each, s")
	queuesCosts = costsOf("New queues", "queue")
)

// newQueues creates ClusterQueues, each followed at once by its LocalQueue and a Job.
func newQueues(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	count := p.size(500)
	create := func(ctx context.Context) error {
		return inParallel(ctx, count, submitters, func(ctx context.Context, i int) error {
			if err := d.addQueue(ctx, queueName(i), fmt.Sprint("cohort-", i/queuesInCohort), 1); err != nil {
				return err
			}
			job := newJob(i, queueName(i))
			if who == nobody {
				return inTurn(ctx, job, d.queueByHand, d.startByHand)
			}
			_, err := d.jobs.Create(ctx, job, metav1.CreateOptions{})
			return err
		})
	}
	if who == nobody {
		began := time.Now()
		err := create(ctx)
		return figures{queuesTime: time.Since(began).Seconds()}, err
	}
	return queuesCosts.measure(ctx, d, count, func() (figures, error) {
		began := time.Now()
		err := together(ctx, create, func(ctx context.Context) error {
			for range count {
				if _, err := d.nextStart(ctx); err != nil {
					return err
				}
			}
			return nil
		})
		return figures{queuesTime: time.Since(began).Seconds()}, err
	})
}
