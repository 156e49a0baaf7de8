package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	deviceRate  = higher("Devices: Jobs a second")
	deviceCosts = costsOf("Devices", "Job")
)

const (
	// deviceDriver also names the DeviceClass.
	deviceDriver   = "gpu.example.com"
	deviceResource = "example.com/gpu"
	claimTemplate  = "one-gpu"
	devicesPerNode = 8
)

// devices is churn with Jobs that each claim a device by Dynamic Resource Allocation, and queues that have quota only for those.
func devices(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who, func(s *setup) {
		s.settings.Amend += fmt.Sprintf("resources: {deviceClassMappings: [{name: %s, deviceClassNames: [%s]}]}\n", deviceResource, deviceDriver)
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	count := p.size(300)
	d.resource, d.newJob = deviceResource, newClaimingJob
	if who == nobody {
		rate, err := d.churnLimit(ctx, count)
		return figures{deviceRate: rate}, err
	}
	if err := errors.Join(d.publishDevices(ctx, p.size(100)), d.addChurnQueues(ctx)); err != nil {
		return nil, err
	}
	return deviceCosts.measure(ctx, d, count, func() (figures, error) {
		began := time.Now()
		err := d.runThrough(ctx, count)
		return figures{deviceRate: float64(count) / time.Since(began).Seconds()}, err
	})
}

func newClaimingJob(i int, queue string) *batchv1.Job {
	job := newJob(i, queue)
	pod := &job.Spec.Template.Spec
	pod.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new(claimTemplate)}}
	pod.Containers[0].Resources = corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "gpu"}}}
	return job
}

// publishDevices creates the class, the claim template, and the devices of so many nodes.
func (d *driver) publishDevices(ctx context.Context, nodes int) error {
	client := d.cluster.Client.ResourceV1()
	_, classErr := client.DeviceClasses().Create(ctx, &resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: deviceDriver},
		Spec:       resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", deviceDriver)}}}},
	}, metav1.CreateOptions{})
	request := resourcev1.DeviceRequest{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: deviceDriver}}
	_, templateErr := client.ResourceClaimTemplates(namespace).Create(ctx, &resourcev1.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: claimTemplate},
		Spec:       resourcev1.ResourceClaimTemplateSpec{Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{request}}}},
	}, metav1.CreateOptions{})
	return errors.Join(classErr, templateErr, inParallel(ctx, nodes, submitters, func(ctx context.Context, i int) error {
		node := fmt.Sprint("node-", i)
		pool := resourcev1.ResourceSliceSpec{Driver: deviceDriver, Pool: resourcev1.ResourcePool{Name: node}, NodeName: &node}
		for n := range devicesPerNode {
			pool.Devices = append(pool.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", n)})
		}
		return d.cluster.PublishDevices(ctx, node, pool)
	}))
}
