package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/cluster"
)

// scene is one story, told in a namespace of its own.
type scene struct {
	title     string
	namespace string
	play      func(context.Context, *stage) error
}

func (s scene) perform(ctx context.Context, c *cluster.Cluster) error {
	fmt.Printf("\n== %s ==\n", s.title)
	client, err := versioned.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	if _, err := c.Kubectl(ctx, "create", "namespace", s.namespace); err != nil {
		return err
	}
	return s.play(ctx, &stage{cluster: c, kueue: client, namespace: s.namespace, began: time.Now(), seen: map[string][]sighting{}})
}

type phase string

const (
	waiting  phase = "waits"
	running  phase = "runs"
	finished phase = "finished"
)

// sighting is a Job's phase, with what its Workload says about it.
type sighting struct {
	phase  phase
	detail string
}

// stage runs commands for the audience and narrates what the Jobs do.
type stage struct {
	cluster   *cluster.Cluster
	kueue     versioned.Interface
	namespace string
	began     time.Time
	seen      map[string][]sighting // by Job, oldest first
}

// kubectl shows a command and its output.
func (s *stage) kubectl(ctx context.Context, args ...string) error {
	fmt.Println("\n$ kubectl", strings.Join(args, " "))
	out, err := s.cluster.Kubectl(ctx, append([]string{"--namespace", s.namespace}, args...)...)
	fmt.Println(out)
	return err
}

// followUntil narrates until each of the Jobs is in the phase.
func (s *stage) followUntil(ctx context.Context, want phase, jobs ...string) error {
	fmt.Println()
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		err := s.narrate(ctx)
		return !slices.ContainsFunc(jobs, func(job string) bool { return s.last(job).phase != want }), err
	})
	if err != nil {
		return fmt.Errorf("waiting until each of %v %s: %w", jobs, want, err)
	}
	return nil
}

func (s *stage) last(job string) sighting {
	if seen := s.seen[job]; len(seen) > 0 {
		return seen[len(seen)-1]
	}
	return sighting{}
}

// went says whether a Job was seen in just these phases, in this order.
func (s *stage) went(job string, phases ...phase) bool {
	var seen []phase
	for _, sighting := range s.seen[job] {
		seen = append(seen, sighting.phase)
	}
	return slices.Equal(slices.Compact(seen), phases)
}

func (s *stage) narrate(ctx context.Context) error {
	jobs, err := s.cluster.Client.BatchV1().Jobs(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	workloads, err := s.kueue.KueueV1beta2().Workloads(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, job := range jobs.Items {
		for _, workload := range workloads.Items {
			if now, ok := sight(&job, &workload); ok && now != s.last(job.Name) {
				s.seen[job.Name] = append(s.seen[job.Name], now)
				fmt.Printf("%5.1fs  %-10s %s: %s\n", time.Since(s.began).Seconds(), job.Name, now.phase, now.detail)
			}
		}
	}
	return nil
}

// sight returns a Job's phase if the Workload is the Job's and the two agree on it.
func sight(job *batchv1.Job, workload *kueue.Workload) (sighting, bool) {
	conditions := workload.Status.Conditions
	reserved := meta.FindStatusCondition(conditions, "QuotaReserved")
	suspended := job.Spec.Suspend != nil && *job.Spec.Suspend
	complete := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == batchv1.JobComplete && c.Status == corev1.ConditionTrue
	})
	switch {
	case !metav1.IsControlledBy(workload, job) || reserved == nil:
	case meta.IsStatusConditionTrue(conditions, "Finished"):
		return sighting{finished, "its quota is free again"}, complete
	case reserved.Status == metav1.ConditionFalse:
		return sighting{waiting, reserved.Message}, suspended && reserved.Message != ""
	case meta.IsStatusConditionTrue(conditions, "Admitted") && workload.Status.ClusterName != "":
		return sighting{running, "on worker " + workload.Status.ClusterName}, job.Status.Active > 0
	case meta.IsStatusConditionTrue(conditions, "Admitted"):
		return sighting{running, "admitted by " + workload.Status.Admission.ClusterQueue}, !suspended
	}
	return sighting{}, false
}
