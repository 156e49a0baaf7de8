package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
)

var (
	jobSetRate  = higher("JobSets: JobSets a second")
	jobSetCosts = costsOf("JobSets", "JobSet")
)

var jobSetVersion = schema.GroupVersion{Group: "jobset.x-k8s.io", Version: "v1alpha2"}

// jobSetRoles are the replicated jobs of each JobSet. They need one CPU in all, so the driver counts quota as it does for Jobs.
var jobSetRoles = []struct {
	name     string
	replicas int32
	cpu      string
}{{"leader", 1, "200m"}, {"workers", 2, "400m"}}

// jobSetDriver is also the controller of JobSets. It makes no Jobs for them.
type jobSetDriver struct {
	*driver
	sets dynamic.ResourceInterface
}

// jobSets is churn with JobSets.
func jobSets(ctx context.Context, p plan, who subject) (_ figures, err error) {
	module, err := cluster.ModuleDir(ctx, string(cluster.JobSet))
	if err != nil {
		return nil, err
	}
	base, err := newDriver(ctx, p, who, func(s *setup) { s.cluster.CRDs = filepath.Join(module, "config", "components", "crd", "bases") })
	if err != nil {
		return nil, err
	}
	defer func() { err = base.stop(err) }()
	client, err := dynamic.NewForConfig(base.cluster.Config)
	if err != nil {
		return nil, err
	}
	d, count := jobSetDriver{base, client.Resource(jobSetVersion.WithResource("jobsets")).Namespace(namespace)}, p.size(300)
	if who == nobody {
		return d.limit(ctx, count)
	}
	if err := d.addChurnQueues(ctx); err != nil {
		return nil, err
	}
	none, err := d.sets.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return jobSetCosts.measure(ctx, base, count, func() (figures, error) {
		began := time.Now()
		err := together(ctx,
			func(ctx context.Context) error { return inParallel(ctx, count, submitters, d.submit) },
			func(ctx context.Context) error { return d.noteStarts(ctx, none.GetResourceVersion(), count) },
			func(ctx context.Context) error { return d.endAsTheyStart(ctx, count, d.complete) })
		return figures{jobSetRate: float64(count) / time.Since(began).Seconds()}, err
	})
}

// newJobSet returns a JobSet whose pods are like those of newJob, and the pod sets of its Workload.
func newJobSet(i int) (set *unstructured.Unstructured, podSets []kueue.PodSet) {
	var replicatedJobs []any
	job := newJob(i, queueName(i%churnQueues))
	for _, role := range jobSetRoles {
		job.Spec.Template.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse(role.cpu)
		template, _ := json.Marshal(job.Spec.Template) // A pod template always encodes.
		podSets = append(podSets, kueue.PodSet{Name: role.name, Count: role.replicas, Template: runtime.RawExtension{Raw: template}})
		replicatedJobs = append(replicatedJobs, map[string]any{
			"name": role.name, "replicas": role.replicas, "template": map[string]any{"spec": map[string]any{"template": json.RawMessage(template)}},
		})
	}
	set = &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"replicatedJobs": replicatedJobs}}}
	set.SetGroupVersionKind(jobSetVersion.WithKind("JobSet"))
	set.SetName(job.Name)
	set.SetLabels(job.Labels)
	return set, podSets
}

func suspended(set *unstructured.Unstructured) bool {
	value, _, _ := unstructured.NestedBool(set.Object, "spec", "suspend")
	return value
}

func (d jobSetDriver) submit(ctx context.Context, i int) error {
	set, _ := newJobSet(i)
	stored, err := d.sets.Create(ctx, set, metav1.CreateOptions{})
	if err == nil && !suspended(stored) {
		return fmt.Errorf("%s was not suspended", stored.GetName())
	}
	return err
}

// noteStarts passes on to nextStart so many JobSets that are resumed after a resource version.
func (d jobSetDriver) noteStarts(ctx context.Context, since string, count int) error {
	started := sets.New[string]()
	_, err := watchtools.Until(ctx, since, &cache.ListWatch{WatchFuncWithContext: d.sets.Watch}, func(event watch.Event) (bool, error) {
		if set, ok := event.Object.(*unstructured.Unstructured); ok && event.Type == watch.Modified && !suspended(set) && !started.Has(set.GetName()) {
			started.Insert(set.GetName())
			d.starts <- start{name: set.GetName(), at: time.Now(), overQuota: d.free.Add(-1) < 0}
		}
		return len(started) == count, nil
	})
	return err
}

func (d jobSetDriver) complete(ctx context.Context, name string) error {
	d.free.Add(1)
	status := fmt.Appendf(nil, `{"status":{"terminalState":"Completed","conditions":[%s]}}`, condition("Completed"))
	_, err := d.sets.Patch(ctx, name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	return err
}

const jobSetAdmission = `{"status":{"conditions":[%s],"admission":{"clusterQueue":"queue-0","podSetAssignments":[
	{"name":"leader","count":1,"flavors":{"cpu":"default"},"resourceUsage":{"cpu":"200m"}},
	{"name":"workers","count":2,"flavors":{"cpu":"default"},"resourceUsage":{"cpu":"800m"}}]}}}`

// limit sends the six writes that a queued JobSet cannot do without.
func (d jobSetDriver) limit(ctx context.Context, count int) (figures, error) {
	began := time.Now()
	err := inParallel(ctx, count, submitters, func(ctx context.Context, i int) error {
		set, podSets := newJobSet(i)
		set.Object["spec"].(map[string]any)["suspend"] = true
		stored, err := d.sets.Create(ctx, set, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		name := stored.GetName()
		var errs [5]error
		_, errs[0] = d.queues.Workloads(namespace).Create(ctx, &kueue.Workload{
			ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(stored, stored.GroupVersionKind())}},
			Spec:       kueue.WorkloadSpec{QueueName: queueName(0), PodSets: podSets},
		}, metav1.CreateOptions{})
		errs[1] = d.patchStatus(ctx, name, fmt.Appendf(nil, jobSetAdmission, admitted()))
		_, errs[2] = d.sets.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"suspend":false}}`), metav1.PatchOptions{})
		errs[3] = d.complete(ctx, name)
		errs[4] = d.patchStatus(ctx, name, fmt.Appendf(nil, `{"status":{"conditions":[%s,%s]}}`, admitted(), condition("Finished")))
		return errors.Join(errs[:]...)
	})
	return figures{jobSetRate: float64(count) / time.Since(began).Seconds()}, err
}
