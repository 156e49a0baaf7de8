package install

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// wantPriorities waits until the namespace has just these Workloads, each as the first two words of its name and its priority.
func wantPriorities(e *harness.Env, want ...string) {
	e.T.Helper()
	e.Eventually("the priorities of the Workloads", func() error {
		var got []string
		for _, wl := range e.AllWorkloads() {
			got = append(got, fmt.Sprintf("%s=%d", strings.Join(strings.Split(wl.Name, "-")[:2], "-"), ptr.Deref(wl.Spec.Priority, 0)))
		}
		slices.Sort(got)
		return harness.Differ(got, want)
	})
}

func TestTheDefaultPriorityClass(t *testing.T) {
	serial := suite.Serial(t)
	e, classes := serial.Env, serial.Kueue.WorkloadPriorityClasses()
	create := func() {
		harness.Create(e, classes, &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Value: 7})
	}
	e.Queue("main", "cpu=20")
	e.PriorityClass("own", 3)
	create()
	e.Job("ungated", "main")
	harness.Delete(e, classes, "default")

	serial.Restart(cluster.OperatorOptions{Flags: []string{"--feature-gates=WorkloadPriorityClassDefaulting=true"}})
	e.AwaitPodWebhooks()
	e.Job("early", "main")
	create()
	e.Job("plain", "main")
	e.Job("own", "main", e.Priority("own"))
	harness.Create(e, e.Kube.CoreV1().Pods(e.Namespace), podLike("single", "main"))
	parent := func(name string, opts ...harness.JobOption) (metav1.ObjectMeta, *metav1.LabelSelector, corev1.PodTemplateSpec) {
		job := harness.NewJob(name, "", append(opts, harness.Label("app", name))...)
		job.Spec.Template.Spec.RestartPolicy, job.Spec.Template.Labels = corev1.RestartPolicyAlways, job.Labels
		return harness.NewJob(name, "main").ObjectMeta, &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}, job.Spec.Template
	}
	for name, opts := range map[string][]harness.JobOption{"server": nil, "templated": {e.Priority("own")}} {
		meta, selector, template := parent(name, opts...)
		harness.Create(e, e.Kube.AppsV1().Deployments(e.Namespace), &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}})
	}
	meta, selector, template := parent("store")
	harness.Create(e, e.Kube.AppsV1().StatefulSets(e.Namespace), &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template}})
	harness.Update(e, e.Jobs, "early", func(job *batchv1.Job) { job.Labels["edited"] = "yes" })
	wantPriorities(e, "job-early=0", "job-own=3", "job-plain=7", "job-ungated=0", "pod-server=7", "pod-single=7", "pod-templated=3", "statefulset-store=7")

	harness.Update(e, e.Kube.AppsV1().Deployments(e.Namespace), "server", func(d *appsv1.Deployment) { d.Spec.Template.Labels[harness.PriorityLabel] = e.Name("own") })
	e.Must(harness.Differ(harness.Get(e, e.Kube.AppsV1().Deployments(e.Namespace), "server").Spec.Template.Labels[harness.PriorityLabel], e.Name("own")))

	// Whoever may not have the class gets none, and is not refused for it.
	applyPolicy(e, sluice.QueuePolicySpec{RestrictedPriorities: []sluice.RestrictedPriority{{PriorityClass: "default", Groups: []string{"staff"}}}})
	for _, who := range []struct{ user, group, class string }{{"alice", "staff", "default"}, {"bob", "guests", ""}} {
		job := member(e, who.user, []string{who.group}).submit(who.user, "main")
		e.Must(harness.Differ(job.Labels[harness.PriorityLabel], who.class))
		e.WantRunning(who.user)
	}
}
