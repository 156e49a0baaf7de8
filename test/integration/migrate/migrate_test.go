package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/plugin/migrate"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const (
	inKueue  = "--kueue-namespace=" + kueueNamespace
	patience = 90 * time.Second
)

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func TestTakeoverAndTheWayBack(t *testing.T) {
	s := newStage(t, cluster.Options{Bare: true})
	s.migrate("", 1, "--kueue-namespace")
	s.installKueue()
	s.storeJob("plain", "1", started("plain"))
	s.storeJob("odd", "900m", started(""))
	s.storeGroup("group")
	// The names sort the other way round.
	earlier := s.storeJob("waits-long", "1", nil)
	time.Sleep(time.Until(earlier.CreationTimestamp.Add(time.Second)))
	s.storeJob("waits-briefly", "1", nil)
	s.kubectl("label", "workloads.v1beta1."+kueue.GroupName, "waits-long", "written=long-ago", "--field-manager=kueue")
	before := s.running()

	s.migrate(inKueue, 0, "Blocks the handover:\n  ClusterQueue concurrent", "featureGates[PartialAdmission]", "RoleBinding default/researchers", "GitOps",
		"by force only the pods of queued jobs", "Job default/odd\n    Sluice works out its cost differently", "v1beta1 is deprecated", "Nothing was changed")
	s.reportsWhatWouldSlip(earlier)
	s.takesDevicesOver()
	s.reportsWhatAProfileNeeds()
	s.migrate(inKueue+" -f testdata/queues.yaml", 1, "one whole installation of Sluice")
	s.migrate(inKueue+" -k ../../../manifests/v1beta1-workloads -o json", 0, `"kind": "Migration"`, `"blocks": true`, "LessThanInitialShare", "DisableWaitForPodsReady: true")
	s.migrate(inKueue+" --apply --image=sluice:test", 1, "--force")
	s.migrate(inKueue+" --apply --force", 1, "--image")
	s.migrate(inKueue+" --back", 1, "no takeover to undo")
	s.Must(harness.Differ(s.kubectl("get", "namespace", cluster.Namespace, "--ignore-not-found"), ""))

	s.abandonsATakeover()
	s.interrupted(migrate.Options{Manifests: s.manifests, Image: "sluice:test"})
	s.migrate(inKueue+" --apply", 0, "Sluice has taken over")
	s.kubectl("scale", "--namespace", kueueNamespace, "deployment/old", "--replicas=1")
	s.migrate(inKueue+" --apply --image=sluice:test", 1, "Kueue is back", "nothing was changed")
	s.kubectl("scale", "--namespace", kueueNamespace, "deployment/old", "--replicas=0")
	s.Eventually("Sluice to count the jobs", func() error {
		status := harness.Get(s.Env, s.Kueue.ClusterQueues(), "main").Status
		return harness.Differ([]int32{status.AdmittedWorkloads, status.PendingWorkloads}, []int32{3, 2})
	})
	s.Must(harness.Differ(string(harness.Get(s.Env, s.Kube.CoreV1().Secrets(cluster.Namespace), "worker").Data["kubeconfig"]), "none"))
	if hooks := s.kubectl("get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--output=json"); strings.Contains(hooks, `"expression": "request.userInfo.username != \"system:serviceaccount:`+kueueNamespace) {
		t.Errorf("Kueue is still exempt:\n%s", hooks)
	}
	s.Eventually("the CRDs to be guarded", func() error {
		_, err := s.Cluster.Kubectl(s.Ctx, "delete", "crd", "workloads."+kueue.GroupName, "--dry-run=server")
		// The takeover's policy or the operator's may be the first to refuse.
		return harness.Differ(err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy 'sluice-keep"), true)
	})
	s.kubectl("get", "validatingadmissionpolicybinding", "sluice-keep-crds")

	for _, entry := range harness.Get(s.Env, s.Workloads, "waits-long").ManagedFields {
		s.Must(harness.Differ(entry.APIVersion, kueue.SchemeGroupVersion.String()))
	}

	s.kubectl("label", "job", "waits-long", prefix+"max-exec-time-seconds=4h")

	// Sluice has looked at all that runs by the time it has started the job that waited longest.
	s.evict("plain")
	s.WantRunning("waits-long")
	s.WantSuspended("waits-briefly")
	kept := slices.DeleteFunc(s.running(), func(uid types.UID) bool { return !slices.Contains(before, uid) })
	s.Must(harness.Differ(len(kept), 3))
	s.evict("odd")
	s.WantRunning("waits-briefly")
	s.setActive("group", false)
	for _, name := range []string{"group-0", "group-1"} {
		harness.WantGone(s.Env, s.Kube.CoreV1().Pods(s.Namespace), name)
	}
	_, err := s.Kube.CoreV1().Pods(s.Namespace).Create(s.Ctx, newPod("single"), metav1.CreateOptions{})
	s.Must(err)
	s.servesOldWorkloads()
	s.kubectl("delete", "workload", "old")
	s.kubectl("create", "--filename", testdata+"statefulset.yaml")
	before = s.running()

	s.startOperator() // The leader exits when it loses its Lease.
	s.migrate(inKueue+" --back", 0, "own configuration", "Let Kueue lead")
	s.reportsClaimsThatKueueRefuses()
	s.interrupted(migrate.Options{Back: true})
	s.Must(harness.Differ(s.running(), before))
	member := harness.Get(s.Env, s.Kube.CoreV1().Pods(s.Namespace), "set-0")
	s.Must(harness.Differ(harness.Get(s.Env, s.Workloads, member.Annotations[prefix+"pod-group-name"]).Spec.QueueName, member.Labels[prefix+"queue-name"]))
	s.Must(harness.Differ(harness.Get(s.Env, s.Kube.CoreV1().Pods(s.Namespace), "single").Finalizers, []string{prefix + "managed"}))
	s.Must(harness.Differ(harness.Get(s.Env, s.Jobs, "waits-long").Annotations["sluice.dev/injected"], ""))
	s.Must(harness.Differ(harness.Get(s.Env, s.Jobs, "waits-long").Labels[prefix+"max-exec-time-seconds"], "14400"))
	s.Must(harness.Differ(s.applyStatus("waits-long", conditions("False")).Status.Admission, nil))
	s.Must(harness.Differ(s.replicas(kueueNamespace, "old"), 2))
	s.Must(harness.Differ(s.holder(kueueNamespace, "old-leader"), ""))
	s.Must(harness.Differ(len(strings.Fields(s.kubectl("get", "crd", "--selector=app.kubernetes.io/name=kueue", "--output=name"))), 11))
	s.Must(harness.Differ(s.kubectl("get", "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies", "--output=jsonpath={..metadata.name}"), "old"))
	s.migrate(inKueue+" --back", 1, "no takeover to undo")
}

// reportsWhatWouldSlip tries a variant of a Workload, and manifests that would let jobs past their queue.
func (s stage) reportsWhatWouldSlip(parent *kueue.Workload) {
	s.T.Helper()
	_, err := s.Workloads.Create(s.Ctx, &kueue.Workload{Spec: parent.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: "variant", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(parent, kueue.SchemeGroupVersion.WithKind("Workload"))},
	}}, metav1.CreateOptions{})
	s.Must(err)
	s.migrate(inKueue+s.editedManifests(cluster.Namespace, s.Namespace), 0, "LocalQueue default/main\n    Jobs in Sluice's own namespace", "Workload default/variant\n    It is a variant")
	s.migrate(inKueue+s.editedManifests(`"--leader-elect"`, `"--leader-elect", "--leader-elect=false"`), 1, "turn leader election off")
	s.Must(s.Workloads.Delete(s.Ctx, "variant", metav1.DeleteOptions{}))
}

// editedManifests returns the flag for Sluice's manifests with a text replaced.
func (s stage) editedManifests(from, to string) string {
	var all []byte
	for _, doc := range s.manifests {
		text, err := doc.MarshalJSON()
		s.Must(err)
		all = append(all, text...)
	}
	return " -f " + s.file([]byte(strings.ReplaceAll(string(all), from, to)))
}

func (s stage) takesDevicesOver() {
	s.T.Helper()
	template := harness.NewJob("", "").Spec.Template
	template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
	s.storeWorkload(metav1.ObjectMeta{Name: "with-claims"}, "workers", template, 1, "")
	if report := s.migrate(inKueue+" -o json", 0, "deviceClassNames"); strings.Contains(report, "with-claims") || strings.Contains(report, "resources.deviceClassMappings") {
		s.T.Errorf("the report objects to devices:\n%s", report)
	}
	harness.Update(s.Env, s.Workloads, "with-claims", func(wl *kueue.Workload) { wl.Finalizers = nil })
	harness.Delete(s.Env, s.Workloads, "with-claims")
}

// reportsClaimsThatKueueRefuses tries the way back with a waiting job for each way of asking for a device.
func (s stage) reportsClaimsThatKueueRefuses() {
	s.T.Helper()
	claims := map[string]corev1.PodResourceClaim{"shared": {Name: "gpu", ResourceClaimName: new("shared")}}
	for name, request := range map[string]string{
		"counted": "exactly: {deviceClassName: gpu}", "all": "exactly: {deviceClassName: gpu, allocationMode: All}", "either": "firstAvailable: [{name: a, deviceClassName: gpu}]",
	} {
		const template = "apiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {name: %s}\nspec: {spec: {devices: {requests: [{name: gpu, %s}]}}}"
		s.kubectl("create", "--filename", s.file(fmt.Appendf(nil, template, name, request)))
		claims[name] = corev1.PodResourceClaim{Name: "gpu", ResourceClaimTemplateName: &name}
	}
	for name, claim := range claims {
		wl := harness.NewWorkload(name, "main", 0, func(job *batchv1.Job) { job.Spec.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{claim} })
		_, err := s.Workloads.Create(s.Ctx, wl, metav1.CreateOptions{})
		s.Must(err)
	}
	report := s.migrate(inKueue+" --back --apply", 1, "nothing was changed", "Workload default/shared\n    Kueue admits no job with a resourceClaimName, so these would wait for ever",
		"Workload default/all\n    Kueue admits no job with a request with the allocationMode All", "Workload default/either\n    Kueue admits no job with a request for the firstAvailable")
	if strings.Contains(report, "counted") {
		s.T.Errorf("the report objects to a count of devices:\n%s", report)
	}
	for name := range claims {
		harness.Delete(s.Env, s.Workloads, name)
		harness.WantGone(s.Env, s.Workloads, name)
	}
}

// abandonsATakeover goes back when Sluice is installed and Kueue is still in charge.
func (s stage) abandonsATakeover() {
	s.T.Helper()
	ctx, interrupt := context.WithCancel(s.Ctx)
	defer interrupt()
	migration, err := migrate.Plan(ctx, migrate.Options{Cluster: s.Cluster.Config, KueueNamespace: kueueNamespace, Manifests: s.manifests, Image: "sluice:test", Timeout: patience})
	s.Must(err)
	err = migration.Apply(ctx, func(step migrate.Step) {
		if step.Name == "add-webhooks" {
			interrupt()
		}
	})
	if !errors.Is(err, context.Canceled) {
		s.T.Fatalf("the takeover ended with %v", err)
	}
	s.migrate(inKueue+" --back --apply", 0, "Kueue has the cluster again")
	s.Must(harness.Differ([]any{s.replicas(cluster.Namespace, "sluice"), s.holder(cluster.Namespace, "sluice"), s.replicas(kueueNamespace, "old"), s.holder(kueueNamespace, "old-leader")},
		[]any{int32(0), "", int32(2), "old"}))
}

func (s stage) setActive(workload string, active bool) {
	harness.Update(s.Env, s.Workloads, workload, func(wl *kueue.Workload) { wl.Spec.Active = &active })
}

// evict waits for a Job to be as it was before Kueue started it.
func (s stage) evict(name string) {
	s.T.Helper()
	s.Must(harness.Differ(*harness.Get(s.Env, s.Jobs, name).Spec.Suspend, false))
	s.Must(harness.Differ(harness.Get(s.Env, s.Workloads, name).Status.Admission != nil, true))
	s.setActive(name, false)
	s.Eventually("Job "+name+" to be restored", func() error {
		template := harness.Get(s.Env, s.Jobs, name).Spec.Template
		return harness.Differ([]any{len(template.Spec.NodeSelector), len(template.Annotations), template.Labels[prefix+"podset"]}, []any{0, 0, ""})
	})
}

func (s stage) replicas(namespace, name string) int32 {
	return *harness.Get(s.Env, s.Kube.AppsV1().Deployments(namespace), name).Spec.Replicas
}

func (s stage) holder(namespace, name string) string {
	lease, _ := s.Kube.CoordinationV1().Leases(namespace).Get(s.Ctx, name, metav1.GetOptions{}) // One that is absent has none.
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

var errInterrupted = errors.New("interrupted")

// saboteur lets the first write of each sort in each step through, but loses the answer and all that follows.
type saboteur struct {
	http.RoundTripper
	step string
	seen map[string]bool
	dead bool
}

func (s *saboteur) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") {
		return s.RoundTripper.RoundTrip(r)
	}
	if s.dead {
		return nil, errInterrupted
	}
	response, err := s.RoundTripper.RoundTrip(r)
	if sort := s.step + r.Method + path.Dir(r.URL.Path); err == nil && !s.seen[sort] {
		s.seen[sort], s.dead = true, true
		return nil, errors.Join(errInterrupted, response.Body.Close())
	}
	return response, err
}

// interrupted runs a migration again and again until it ends, and checks what must hold in between.
func (s stage) interrupted(opts migrate.Options) {
	s.T.Helper()
	transport, err := rest.TransportFor(s.Cluster.Config)
	s.Must(err)
	link := &saboteur{RoundTripper: transport, seen: map[string]bool{}}
	opts.Cluster, opts.KueueNamespace, opts.Timeout = &rest.Config{Host: s.Cluster.Config.Host, Transport: link, QPS: -1}, kueueNamespace, patience
	for {
		link.dead = false
		migration, err := migrate.Plan(s.Ctx, opts)
		if err != nil && link.step == "start-admitting" && strings.Contains(err.Error(), "no takeover to undo") {
			break // The answer to the very last write was lost.
		}
		s.Must(err)
		err = migration.Apply(s.Ctx, func(step migrate.Step) {
			// The processes follow the Deployment, as a kubelet would make them.
			link.step = step.Name
			if step.Name == "add-webhooks" && len(s.Cluster.Operators()) == 0 {
				s.startOperator()
			} else if opts.Back && step.Name == "start-admitting" {
				for _, operator := range s.Cluster.Operators() {
					operator.Kill()
				}
			}
		})
		if !errors.Is(err, errInterrupted) {
			s.Must(err)
			break
		}
		s.wantOneInCharge(link.step)
	}
	if len(link.seen) < 2*7 {
		s.T.Errorf("only these writes were interrupted: %v", link.seen)
	}
}

func (s stage) wantOneInCharge(step string) {
	s.T.Helper()
	sluice, old := s.holder(cluster.Namespace, "sluice"), s.holder(kueueNamespace, "old-leader")
	const fence = "kubectl-sluice-migrate"
	if _, err := s.Kube.AppsV1().Deployments(cluster.Namespace).Get(s.Ctx, "sluice", metav1.GetOptions{}); err == nil &&
		s.replicas(cluster.Namespace, "sluice") > 0 && sluice != fence && old != fence {
		s.T.Fatalf("in %s both could lead: the Leases are held by %q and %q", step, sluice, old)
	}
	if _, err := s.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(s.Ctx, "old", metav1.GetOptions{}); err == nil {
		return
	}
	job, jobErr := s.Jobs.Create(s.Ctx, harness.NewJob("probe", "main"), dryRun)
	pod, podErr := s.Kube.CoreV1().Pods(s.Namespace).Create(s.Ctx, newPod("probe"), dryRun)
	// A leader that exits refuses a request or two, which lets nothing slip.
	if jobErr == nil && !*job.Spec.Suspend || podErr == nil && !harness.Gated(pod) {
		s.T.Fatalf("in %s a new Job or pod is not held", step)
	}
}

const oldWorkload = `
apiVersion: kueue.x-k8s.io/v1beta1
kind: Workload
metadata: {name: old, namespace: default}
spec:
  queueName: main
  priority: 7
  priorityClassName: high
  priorityClassSource: scheduling.k8s.io/priorityclass
  podSets: [{name: main, count: 1, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}}]
`

// servesOldWorkloads installs that component, and has one admitted.
func (s stage) servesOldWorkloads() {
	s.T.Helper()
	s.kubectl("patch", "crd", "workloads."+kueue.GroupName, "--type=json", "--patch-file=manifests/v1beta1-workloads/crd.yaml")
	file := s.file([]byte(oldWorkload))
	s.Eventually("a Workload of v1beta1 to be admitted", func() error {
		_, applyErr := s.Cluster.Kubectl(s.Ctx, "apply", "--validate=false", "--filename", file)
		got, err := s.Cluster.Kubectl(s.Ctx, "get", "--filename", file, "--output=jsonpath={.spec.priorityClassName} {.status.admission.clusterQueue}")
		return errors.Join(applyErr, err, harness.Differ(got, "high main"))
	})
	s.Must(harness.Differ(harness.Get(s.Env, s.Workloads, "old").Spec.PriorityClassRef.Kind, "PriorityClass"))
	_, err := s.Cluster.Kubectl(s.Ctx, "patch", "--filename", file, "--type=merge", `--patch={"spec": {"priorityClassName": "low"}}`)
	s.Must(harness.Differ(err != nil && strings.Contains(err.Error(), "while quota is reserved"), true))
}
