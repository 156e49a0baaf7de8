package multicluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	multiKueue  = "kueue.x-k8s.io/multikueue"
	originLabel = "kueue.x-k8s.io/multikueue-origin"
	prebuiltKey = "kueue.x-k8s.io/prebuilt-workload-name"
	dispatched  = "sluice.dev/Dispatched"
)

// slowToStop leaves time for a second run to begin too early.
var slowToStop = harness.PodAnnotation(cluster.StopAfter, "1s")

// managerEnv is a manager whose queue "main" leads to both workers.
type managerEnv struct {
	*harness.FleetEnv
	viaWorkers harness.QueueOption
}

// connect gives each worker the queue "main", with so many CPUs.
func connect(e *harness.FleetEnv, cpus ...int) managerEnv {
	e.T.Helper()
	p := managerEnv{e, e.Connect()}
	e.Queue("main", "cpu=100", p.viaWorkers)
	for i, w := range e.Workers {
		w.Queue("main", fmt.Sprint("cpu=", cpus[i]))
	}
	return p
}

// setCPUs changes the quota of a worker's queue "main". What runs there runs on.
func (p managerEnv) setCPUs(worker, cpus int) {
	p.T.Helper()
	w := p.Workers[worker]
	harness.Update(w.Env, w.Kueue.ClusterQueues(), w.Name("main"), func(queue *kueue.ClusterQueue) {
		queue.Spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = harness.Resources(fmt.Sprint("cpu=", cpus))[corev1.ResourceCPU]
	})
	w.Eventually("the new quota to be in force", func() error {
		queue := harness.Get(w.Env, w.Kueue.ClusterQueues(), w.Name("main"))
		active := meta.FindStatusCondition(queue.Status.Conditions, "Active")
		if active == nil {
			return errors.New("the queue has no status yet")
		}
		return harness.Differ(active.ObservedGeneration, queue.Generation)
	})
}

// record keeps each event of a watch until the test ends.
func record(e *harness.Env, start func(context.Context, metav1.ListOptions) (watch.Interface, error), seen func(watch.Event)) {
	e.T.Helper()
	ctx, cancel := context.WithCancel(e.Ctx)
	events, err := start(ctx, metav1.ListOptions{})
	var watching sync.WaitGroup
	e.T.Cleanup(func() { cancel(); watching.Wait() })
	e.Must(err)
	watching.Go(func() {
		for event := range events.ResultChan() {
			seen(event)
		}
		if ctx.Err() == nil {
			e.T.Error("a watch has ended before the test")
		}
	})
}

// lives counts how often objects come and go on a worker.
type lives struct {
	mu     sync.Mutex
	counts map[string][2]int
}

func countLives(e *harness.Env, start func(context.Context, metav1.ListOptions) (watch.Interface, error)) *lives {
	e.T.Helper()
	l := &lives{counts: map[string][2]int{}}
	record(e, start, func(event watch.Event) {
		if i := slices.Index([]watch.EventType{watch.Added, watch.Deleted}, event.Type); i >= 0 {
			l.mu.Lock()
			defer l.mu.Unlock()
			name := event.Object.(metav1.Object).GetName()
			count := l.counts[name]
			count[i]++
			l.counts[name] = count
		}
	})
	return l
}

func (l *lives) want(e *harness.Env, name string, created, deleted int) {
	e.T.Helper()
	e.Eventually(name+" to have been created and deleted so often", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return harness.Differ(l.counts[name], [2]int{created, deleted})
	})
}

// onOneWorker fails the test if a job ever has pods on both workers, counting those that are stopping.
func (p managerEnv) onOneWorker() managerEnv {
	p.T.Helper()
	jobOf := func(pod *corev1.Pod) string {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			return ""
		}
		return cmp.Or(pod.Labels[batchv1.JobNameLabel], pod.Labels[groupLabel], pod.Name)
	}
	for i, w := range p.Workers {
		here, there := w.Kube.CoreV1().Pods(p.Namespace), p.Workers[1-i].Kube.CoreV1().Pods(p.Namespace)
		record(w.Env, here.Watch, func(event watch.Event) {
			if event.Type != watch.Added {
				return
			}
			// A pod that is there before and after the other worker's are listed was there with them.
			pod := event.Object.(*corev1.Pod)
			others, listErr := there.List(p.Ctx, metav1.ListOptions{})
			still, getErr := here.Get(p.Ctx, pod.Name, metav1.GetOptions{})
			if listErr == nil && getErr == nil && still.UID == pod.UID && jobOf(still) != "" &&
				slices.ContainsFunc(others.Items, func(other corev1.Pod) bool { return jobOf(&other) == jobOf(still) }) {
				p.T.Errorf("%s has pods on both workers", jobOf(still))
			}
		})
	}
	return p
}

// wantCheck waits until the check of WorkloadOf(name) has a state, and a message that contains the text.
func (p managerEnv) wantCheck(name string, state kueue.CheckState, text string) (wl *kueue.Workload) {
	p.T.Helper()
	p.Eventually(fmt.Sprintf("the check of %s to be %s with %q", name, state, text), func() error {
		wl = p.WorkloadOf(name)
		if !slices.ContainsFunc(wl.Status.AdmissionChecks, func(check kueue.AdmissionCheckState) bool {
			return check.Name == p.Name("dispatch") && check.State == state && strings.Contains(check.Message, text)
		}) {
			return fmt.Errorf("its checks are %+v", wl.Status.AdmissionChecks)
		}
		return nil
	})
	return wl
}

// wantOn waits until WorkloadOf(name) is admitted for a worker.
func (p managerEnv) wantOn(name string, worker int) *kueue.Workload {
	p.T.Helper()
	p.Eventually("a worker to be chosen for "+name, func() error {
		return harness.Differ(p.WorkloadOf(name).Status.ClusterName, p.Workers[worker].ClusterName)
	})
	p.wantCheck(name, kueue.CheckReady, p.Workers[worker].ClusterName)
	return p.WantCondition(name, isTrue("Admitted", ""))
}

// wantEvicted waits for an eviction with that cause, which the condition goes on telling after the next reservation.
func (p managerEnv) wantEvicted(name, text string) {
	p.T.Helper()
	p.WantCondition(name, harness.Condition{Type: "Evicted", Text: text})
}

// wantRunningOn waits until a Job runs on a worker, and shows that on the manager.
func (p managerEnv) wantRunningOn(job string, worker int) *kueue.Workload {
	p.T.Helper()
	wl := p.wantOn(job, worker)
	p.Workers[worker].WantRunning(job)
	p.WantRunning(job)
	return wl
}

func (p managerEnv) wantNominated(name string, workers ...int) {
	p.T.Helper()
	var want []string
	for _, i := range workers {
		want = append(want, p.Workers[i].ClusterName)
	}
	p.Eventually("the nominations of "+name, func() error { return harness.Differ(p.WorkloadOf(name).Status.NominatedClusterNames, want) })
}

// wantClean waits until a worker has no Workload, Job or pod.
func (p managerEnv) wantClean(worker int) {
	p.T.Helper()
	w := p.Workers[worker]
	w.Eventually(w.ClusterName+" to be clean", func() error {
		jobs, jobsErr := w.Jobs.List(p.Ctx, metav1.ListOptions{})
		pods, podsErr := w.Kube.CoreV1().Pods(p.Namespace).List(p.Ctx, metav1.ListOptions{})
		w.Must(errors.Join(jobsErr, podsErr))
		return harness.Differ([]int{len(w.AllWorkloads()), len(jobs.Items), len(pods.Items)}, []int{0, 0, 0})
	})
}

func isTrue(conditionType, reason string) harness.Condition {
	return harness.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason}
}

func setActive(e *harness.Env, name string, active bool) {
	e.T.Helper()
	harness.Update(e, e.Workloads, e.WorkloadOf(name).Name, func(wl *kueue.Workload) { wl.Spec.Active = &active })
}

// editStatus changes the status of WorkloadOf(name), as another controller would.
func editStatus(e *harness.Env, name string, edit func(*kueue.WorkloadStatus)) {
	e.T.Helper()
	e.Eventually("a write to the status of "+name, func() error {
		wl := e.WorkloadOf(name)
		edit(&wl.Status)
		_, err := e.Workloads.UpdateStatus(e.Ctx, wl, metav1.UpdateOptions{})
		return err
	})
}

// evict sends WorkloadOf(name) back to its queue, as a preemption would.
func evict(e *harness.Env, name string) {
	e.T.Helper()
	editStatus(e, name, func(status *kueue.WorkloadStatus) { status.AdmissionChecks[0].State = kueue.CheckRetry })
}

// refuse makes a cluster turn down those requests in the test's namespace for which the CEL of when holds.
func refuse(e *harness.Env, operation admissionv1.OperationType, resource, when string) (lift func()) {
	e.T.Helper()
	rule := func(operation admissionv1.OperationType, resource string) admissionv1.NamedRuleWithOperations {
		return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{operation},
			Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource}},
		}}
	}
	api, named := e.Kube.AdmissionregistrationV1(), metav1.ObjectMeta{Name: e.Name("refuse")}
	harness.Create(e, api.ValidatingAdmissionPolicies(), &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.Namespace}},
			ResourceRules:     []admissionv1.NamedRuleWithOperations{rule(operation, resource), rule(admissionv1.Create, "podtemplates")},
		},
		Validations: []admissionv1.Validation{{Expression: `request.resource.resource != "podtemplates" && !(` + when + `)`, Message: "not today"}},
	}})
	harness.Create(e, api.ValidatingAdmissionPolicyBindings(), &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: named.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})
	canary := &corev1.PodTemplate{ObjectMeta: named, Template: harness.NewJob("canary", "").Spec.Template}
	e.Eventually("the policy to be in force", func() error {
		_, err := e.Kube.CoreV1().PodTemplates(e.Namespace).Create(e.Ctx, canary, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return harness.Differ(err != nil && strings.Contains(err.Error(), "not today"), true)
	})
	return func() { harness.Delete(e, api.ValidatingAdmissionPolicyBindings(), named.Name) }
}

// createApproval creates an active admission check that only the test answers.
func createApproval(e *harness.Env) *kueue.AdmissionCheck {
	e.T.Helper()
	checks := e.Kueue.AdmissionChecks()
	approval := harness.Create(e, checks, &kueue.AdmissionCheck{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name("approval")}, Spec: kueue.AdmissionCheckSpec{ControllerName: "example.com/approval"},
	})
	e.Eventually("the check to be active", func() error {
		approval = harness.Get(e, checks, approval.Name)
		approval.Status.Conditions = []metav1.Condition{{Type: "Active", Status: metav1.ConditionTrue, Reason: "Active", LastTransitionTime: metav1.Now()}}
		_, err := checks.UpdateStatus(e.Ctx, approval, metav1.UpdateOptions{})
		return err
	})
	return approval
}
