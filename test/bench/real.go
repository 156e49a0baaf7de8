package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	realRate  = higher("Real: Jobs a second")
	realCosts = costsOf("Real", "Job")
)

// realChurn is churn with Kubernetes' own Job controller and scheduler. Each pod succeeds as soon as it is bound to the simulated node.
func realChurn(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who, func(s *setup) {
		s.cluster.NoPods, s.cluster.APIOnly = false, false
		if who == nobody {
			s.cluster.Manifests = "manifests/base/crds"
		}
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	count := p.size(300)
	if who == nobody {
		return d.realLimit(ctx, count)
	}
	// This load has a watch of its own, and a second would cost the API server as much again.
	d.watcher.Stop()
	queues := min(churnQueues, count)
	for i := range queues {
		if err := d.addQueue(ctx, queueName(i), fmt.Sprint("cohort-", i%churnCohorts), churnQuota); err != nil {
			return nil, err
		}
	}
	return realCosts.measure(ctx, d, count, func() (figures, error) {
		began := time.Now()
		ended, err := d.followJobs(ctx, count, queues*churnQuota, make(chan string, count), func(ctx context.Context) error {
			return inParallel(ctx, count, submitters, func(ctx context.Context, i int) error {
				_, err := d.jobs.Create(ctx, briefJob(i, queueName(i%queues)), metav1.CreateOptions{})
				return err
			})
		})
		return figures{realRate: float64(count) / ended.Sub(began).Seconds()}, err
	})
}

// briefJob is newJob with a command that a simulated node ends at once.
func briefJob(i int, queue string) *batchv1.Job {
	job := newJob(i, queue)
	container := &job.Spec.Template.Spec.Containers[0]
	container.Args, container.Env = []string{"sleep", "0"}, append(container.Env, corev1.EnvVar{Name: "SHARD", Value: fmt.Sprint(i)})
	return job
}

// followJobs runs tasks until that many Jobs are complete, whose names it sends, and returns when that was. It fails if more than quota run at once.
func (d *driver) followJobs(ctx context.Context, count, quota int, completed chan<- string, tasks ...func(context.Context) error) (time.Time, error) {
	running, complete := map[string]bool{}, map[string]bool{}
	return follow(ctx, d, d.jobs, func(job *batchv1.Job) (bool, error) {
		delete(running, job.Name)
		if succeeded := job.Status.Succeeded > 0 || job.Status.UncountedTerminatedPods != nil && len(job.Status.UncountedTerminatedPods.Succeeded) > 0; !*job.Spec.Suspend && !succeeded {
			running[job.Name] = true
		}
		if len(running) > quota {
			return false, fmt.Errorf("%s was started beyond the quota", job.Name)
		}
		if !complete[job.Name] && slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobComplete }) {
			complete[job.Name] = true
			completed <- job.Name
		}
		return len(complete) == count, nil
	}, tasks...)
}

// realLimit queues and starts each Job with four writes, and finishes its Workload once Kubernetes has run it.
func (d *driver) realLimit(ctx context.Context, count int) (figures, error) {
	completed, began := make(chan string, count), time.Now()
	ended, err := d.followJobs(ctx, count, count, completed, func(ctx context.Context) error {
		return inParallel(ctx, count, submitters, func(ctx context.Context, i int) error {
			return inTurn(ctx, briefJob(i, queueName(0)), d.queueByHand, d.startByHand)
		})
	}, func(ctx context.Context) error {
		return forEach(ctx, completed, count, submitters, func(ctx context.Context, name string) error {
			return d.patchStatus(ctx, name, fmt.Appendf(nil, `{"status":{"conditions":[%s,%s]}}`, admitted(), condition("Finished")))
		})
	})
	if err != nil {
		return nil, err
	}
	return figures{realRate: float64(count) / ended.Sub(began).Seconds()}, nil
}
