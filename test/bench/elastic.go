package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

const (
	elasticKey = "kueue.x-k8s.io/elastic-job"
	// After stallTime the driver edits a pod that is still gated, in case the operator has missed it. A real cluster would bring some event too.
	stallTime = 3 * time.Second
)

var (
	growSmall  = lower("Elastic: edit to ungating, small Job, ms")
	growLarge  = lower("Elastic: edit to ungating, large Job, ms")
	growWrites = lower("Elastic: API writes per growth")
	growStalls = lower("Elastic: waits of over 3 s")
)

// elastic adds one pod at a time to a small Job and to a large one, in a queue that has room, and times each from the edit until the pod has lost its gate.
func elastic(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	if who == nobody {
		return d.elasticLimit(ctx, p)
	}
	pods := d.cluster.Client.CoreV1().Pods(namespace)
	none, err := pods.List(ctx, metav1.ListOptions{})
	if err := errors.Join(err, d.addQueue(ctx, queueName(0), "", 2*(p.large+p.handOvers))); err != nil {
		return nil, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, none.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
	if err != nil {
		return nil, err
	}
	defer watcher.Stop()
	f := figures{}
	for i, size := range []int{1, p.large} {
		job := &growingJob{driver: d, events: watcher.ResultChan()}
		if err := job.start(ctx, i, size); err != nil {
			return f, err
		}
		before, err := d.awaitRest(ctx)
		if err != nil {
			return f, err
		}
		var waits []float64
		for range p.handOvers {
			began := time.Now()
			if err := job.grow(ctx); err != nil {
				return f, err
			}
			waits = append(waits, milliseconds(time.Since(began)))
			time.Sleep(pause)
		}
		after, err := d.awaitRest(ctx)
		if err != nil {
			return f, err
		}
		f[growStalls] += float64(job.stalls)
		f[[]figure{growSmall, growLarge}[i]], f[growWrites] = median(waits), float64(len(after.writes)-len(before.writes))/float64(p.handOvers)
	}
	return f, nil
}

// growingJob is an elastic Job, for which the driver makes pods as the Job controller would.
type growingJob struct {
	*driver
	stored       *batchv1.Job
	events       <-chan watch.Event
	pods, stalls int
}

func (j *growingJob) start(ctx context.Context, number, size int) error {
	job := newJob(number, queueName(0))
	job.Annotations, job.Spec.Parallelism = map[string]string{elasticKey: "true"}, new(int32(size))
	if _, err := j.jobs.Create(ctx, job, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, startErr := j.nextStart(ctx)
	stored, err := j.jobs.Get(ctx, job.Name, metav1.GetOptions{})
	j.stored = stored
	if err != nil || startErr != nil {
		return errors.Join(startErr, err)
	}
	return j.addPods(ctx, size)
}

func (j *growingJob) grow(ctx context.Context) error {
	_, err := j.jobs.Patch(ctx, j.stored.Name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"parallelism":%d}}`, j.pods+1), metav1.PatchOptions{})
	if err != nil {
		return err
	}
	return j.addPods(ctx, 1)
}

// addPods returns once that many new pods have lost their gate.
func (j *growingJob) addPods(ctx context.Context, count int) error {
	first, template := j.pods, j.stored.Spec.Template
	j.pods += count
	create := func(ctx context.Context, i int) error {
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name = fmt.Sprint(j.stored.Name, "-", first+i)
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(j.stored, batchv1.SchemeGroupVersion.WithKind("Job"))}
		_, err := j.cluster.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
		return err
	}
	return together(ctx, func(ctx context.Context) error { return inParallel(ctx, count, submitters, create) }, func(ctx context.Context) error {
		for ungated := 0; ungated < count; {
			select {
			case event, open := <-j.events:
				pod, _ := event.Object.(*corev1.Pod)
				switch {
				case !open:
					return errors.New("the watch of pods has ended")
				case pod == nil || event.Type == watch.Bookmark || len(pod.Spec.SchedulingGates) > 0:
				case event.Type == watch.Added:
					return fmt.Errorf("pod %s was made without a gate", pod.Name)
				default:
					ungated++
				}
			case <-time.After(stallTime):
				j.stalls++
				touch := fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/touched":"%d"}}}`, j.stalls)
				if _, err := j.cluster.Client.CoreV1().Pods(namespace).Patch(ctx, fmt.Sprint(j.stored.Name, "-", j.pods-1), types.MergePatchType, touch, metav1.PatchOptions{}); err != nil {
					return err
				}
			case <-ctx.Done():
				return fmt.Errorf("waiting for a pod to be ungated: %w", ctx.Err())
			}
		}
		return nil
	})
}

// elasticLimit times the writes that a growth cannot do without: the edit, a Workload with its admission, and a pod with its ungating.
// None of them depends on the size of the Job.
func (d *driver) elasticLimit(ctx context.Context, p plan) (figures, error) {
	job, err := d.jobs.Create(ctx, newJob(0, queueName(0)), metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	pods := d.cluster.Client.CoreV1().Pods(namespace)
	var waits []float64
	for i := range p.handOvers {
		slice, pod := workloadOf(job), &corev1.Pod{Spec: job.Spec.Template.Spec}
		slice.Name, pod.Name = fmt.Sprint("slice-", i), fmt.Sprint("pod-", i)
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: elasticKey}}
		began := time.Now()
		_, editErr := d.jobs.Patch(ctx, job.Name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"parallelism":%d}}`, i+2), metav1.PatchOptions{})
		err := together(ctx, func(ctx context.Context) error {
			_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
			return err
		}, func(ctx context.Context) error {
			_, err := d.queues.Workloads(namespace).Create(ctx, slice, metav1.CreateOptions{})
			return errors.Join(err, d.admitByHand(ctx, slice.Name))
		})
		_, ungateErr := pods.Patch(ctx, pod.Name, types.MergePatchType, []byte(`{"spec":{"schedulingGates":null}}`), metav1.PatchOptions{})
		if err := errors.Join(editErr, err, ungateErr); err != nil {
			return nil, err
		}
		waits = append(waits, milliseconds(time.Since(began)))
		time.Sleep(pause)
	}
	return figures{growSmall: median(waits), growLarge: median(waits)}, nil
}
