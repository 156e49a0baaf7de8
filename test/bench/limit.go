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
)

// A load's limit is measured with Sluice's CRDs and no operator or webhook. The driver then sends, with the functions
// of this file, the writes that the load cannot do without.

// For this long after a CRD is established, the API server delays each create of its kind.
const freshCRD = 5 * time.Second

// inTurn takes a Job through steps, until one fails.
func inTurn(ctx context.Context, job *batchv1.Job, steps ...func(context.Context, *batchv1.Job) error) error {
	for _, step := range steps {
		if err := step(ctx, job); err != nil {
			return err
		}
	}
	return nil
}

// queueByHand creates a Job, suspended, and a Workload of the same name.
func (d *driver) queueByHand(ctx context.Context, job *batchv1.Job) error {
	job.Spec.Suspend = new(true)
	stored, err := d.jobs.Create(ctx, job, metav1.CreateOptions{})
	if err == nil {
		_, err = d.queues.Workloads(namespace).Create(ctx, workloadOf(stored), metav1.CreateOptions{})
	}
	return err
}

// startByHand admits a Job's Workload, and resumes the Job.
func (d *driver) startByHand(ctx context.Context, job *batchv1.Job) error {
	err := d.admitByHand(ctx, job.Name)
	if err == nil {
		_, err = d.jobs.Patch(ctx, job.Name, types.MergePatchType, []byte(`{"spec":{"suspend":false}}`), metav1.PatchOptions{})
	}
	return err
}

// finishByHand completes a Job, and marks its Workload as finished.
func (d *driver) finishByHand(ctx context.Context, job *batchv1.Job) error {
	if err := d.complete(ctx, job.Name); err != nil {
		return err
	}
	return d.patchStatus(ctx, job.Name, fmt.Appendf(nil, `{"status":{"conditions":[%s,%s]}}`, admitted(), condition("Finished")))
}

func (d *driver) admitByHand(ctx context.Context, workload string) error {
	return d.patchStatus(ctx, workload, fmt.Appendf(nil, admission, admitted()))
}

func (d *driver) patchStatus(ctx context.Context, workload string, patch []byte) error {
	_, err := d.queues.Workloads(namespace).Patch(ctx, workload, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func admitted() string { return condition("QuotaReserved") + "," + condition("Admitted") }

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
