package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/cluster"
)

// For this long after a CRD is established, the API server delays each create of its kind.
const freshCRD = 5 * time.Second

// limit measures the API server alone. With Sluice's CRDs and no webhook or watch, it sends the six
// writes that a queued Job cannot do without.
func limit(ctx context.Context, p plan, _ subject) (figures, error) {
	c, err := cluster.Start(ctx, cluster.Options{APIOnly: true, Measured: true})
	if err != nil {
		return nil, err
	}
	defer c.Stop()
	client, err := versioned.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	jobs, workloads := c.Client.BatchV1().Jobs(namespace), client.KueueV1beta2().Workloads(namespace)
	time.Sleep(freshCRD)
	count, began := p.churn/2, time.Now()
	err = inParallel(ctx, count, submitters, func(ctx context.Context, i int) error {
		job := newJob(i, queueName(0))
		job.Spec.Suspend = new(true)
		job, err := jobs.Create(ctx, job, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		if _, err := workloads.Create(ctx, workloadOf(job), metav1.CreateOptions{}); err != nil {
			return err
		}
		reserved := condition("QuotaReserved") + "," + condition("Admitted")
		if _, err := workloads.Patch(ctx, job.Name, types.MergePatchType, fmt.Appendf(nil, admission, reserved), metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
		if _, err := jobs.Patch(ctx, job.Name, types.MergePatchType, []byte(`{"spec":{"suspend":false}}`), metav1.PatchOptions{}); err != nil {
			return err
		}
		if _, err := jobs.Patch(ctx, job.Name, types.MergePatchType, completion(), metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
		finished := fmt.Appendf(nil, `{"status":{"conditions":[%s,%s]}}`, reserved, condition("Finished"))
		_, err = workloads.Patch(ctx, job.Name, types.MergePatchType, finished, metav1.PatchOptions{}, "status")
		return err
	})
	if err != nil {
		return nil, err
	}
	return figures{limitRate: float64(count) / time.Since(began).Seconds()}, nil
}

const admission = `{"status":{"conditions":[%s],"admission":{"clusterQueue":"queue-0",
	"podSetAssignments":[{"name":"main","count":1,"flavors":{"cpu":"default"},"resourceUsage":{"cpu":"1"}}]}}}`

func condition(name string) string {
	return fmt.Sprintf(`{"type":%[1]q,"status":"True","reason":%[1]q,"message":"","lastTransitionTime":%q}`, name, now())
}

func workloadOf(job *batchv1.Job) *kueue.Workload {
	template, _ := json.Marshal(job.Spec.Template) // What was decoded encodes.
	return &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{
			Name:            job.Name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job.Name, UID: job.UID, Controller: new(true)}},
		},
		Spec: kueue.WorkloadSpec{QueueName: queueName(0), PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: runtime.RawExtension{Raw: template}}}},
	}
}
