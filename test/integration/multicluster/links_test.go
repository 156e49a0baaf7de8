package multicluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/generated/informers/externalversions"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/workload"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func wantCheckActive(e *harness.Env, status metav1.ConditionStatus, reason, text string) {
	e.T.Helper()
	want := harness.Condition{Type: "Active", Status: status, Reason: reason, Text: text}
	e.Eventually(fmt.Sprintf("the AdmissionCheck to have %+v", want), func() error {
		return want.In(harness.Get(e, e.Kueue.AdmissionChecks(), e.Name("dispatch")).Status.Conditions)
	})
}

// wantGauges waits until the test's workers have series with these values, in order.
func wantGauges(e *harness.FleetEnv, values ...string) {
	e.T.Helper()
	wantSeries(e.Env, `sluice_worker_cluster_connected{cluster="`+e.Namespace, values...)
}

func TestConditionsFollowTheLinks(t *testing.T) {
	e := fleet.Parallel(t)
	cut, stalled := e.Workers[0], e.Workers[1]
	e.Queue("main", "cpu=1", e.Connect())
	wantCheckActive(e.Env, metav1.ConditionTrue, "Active", "")

	cut.Link.Cut()
	e.WantCluster(cut.ClusterName, "ClientConnectionFailed", "the connection breaks")
	wantCheckActive(e.Env, metav1.ConditionTrue, "SomeActiveClusters", cut.ClusterName+`" is not active`)
	wantGauges(e, "0", "1")
	stalled.Link.Stall()
	e.WantCluster(stalled.ClusterName, "ClientConnectionFailed", "does not answer in time")
	wantCheckActive(e.Env, metav1.ConditionFalse, "NoUsableClusters", stalled.ClusterName)

	cut.Link.Restore()
	e.WantCluster(cut.ClusterName, "Active", "")
	stalled.Link.Restore()
	wantCheckActive(e.Env, metav1.ConditionTrue, "Active", "")
	harness.Delete(e.Env, e.Kueue.MultiKueueClusters(), cut.ClusterName)
	wantCheckActive(e.Env, metav1.ConditionTrue, "SomeActiveClusters", cut.ClusterName+`" does not exist`)
	wantConnections(e.Env, cut.Link, false)
	wantGauges(e, "1")

	configs := e.Kueue.MultiKueueConfigs()
	harness.Update(e.Env, configs, e.Name("dispatch"), func(config *kueue.MultiKueueConfig) {
		config.Spec = kueue.MultiKueueConfigSpec{Clusters: []string{stalled.ClusterName}, QuotaManagement: kueue.QuotaManagementAutomated}
	})
	wantCheckActive(e.Env, metav1.ConditionTrue, "Active", "quotaManagement Automated is not supported")
	harness.Delete(e.Env, configs, e.Name("dispatch"))
	wantCheckActive(e.Env, metav1.ConditionFalse, "BadConfig", "does not exist")
	harness.Update(e.Env, e.Kueue.AdmissionChecks(), e.Name("dispatch"), func(check *kueue.AdmissionCheck) { check.Spec.Parameters = nil })
	wantCheckActive(e.Env, metav1.ConditionFalse, "BadConfig", "spec.parameters")
}

// narrowAccount returns a kubeconfig for an account on the worker, and a function that replaces its rights.
func narrowAccount(w *harness.Worker) (kubeconfig []byte, grant func(...rbacv1.PolicyRule)) {
	w.T.Helper()
	meta, rbac := metav1.ObjectMeta{Name: w.Name("narrow")}, w.Kube.RbacV1()
	harness.Create(w.Env, w.Kube.CoreV1().ServiceAccounts(w.Namespace), &corev1.ServiceAccount{ObjectMeta: meta})
	harness.Create(w.Env, rbac.ClusterRoles(), &rbacv1.ClusterRole{ObjectMeta: meta})
	harness.Create(w.Env, rbac.ClusterRoleBindings(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: w.Namespace, Name: meta.Name}},
	})
	kubeconfig, err := w.Link.Kubeconfig(w.Ctx, w.Namespace, meta.Name)
	w.Must(err)
	return kubeconfig, func(rules ...rbacv1.PolicyRule) {
		harness.Update(w.Env, rbac.ClusterRoles(), meta.Name, func(role *rbacv1.ClusterRole) { role.Rules = rules })
	}
}

func allowing(verbs, group, resource string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: []string{resource}}
}

func TestCredentialsAreRotatedAndRevoked(t *testing.T) {
	e := fleet.Parallel(t)
	first, second := e.Workers[0], e.Workers[1]
	name := first.ClusterName
	e.Register(name, first.Kubeconfig())
	e.WantCluster(name, "Active", "")

	// A rotation that works changes the connection, and not the condition.
	e.Settle()
	since := harness.Get(e.Env, e.Kueue.MultiKueueClusters(), name).ResourceVersion
	setKubeconfig(e.Env, name, second.Kubeconfig())
	wantConnections(e.Env, first.Link, false)
	wantConnections(e.Env, second.Link, true)
	e.Settle()
	e.Must(harness.Differ(harness.Get(e.Env, e.Kueue.MultiKueueClusters(), name).ResourceVersion, since))

	wrong, err := clientcmd.Load(first.Kubeconfig())
	e.Must(err)
	rotate := func() {
		kubeconfig, err := clientcmd.Write(*wrong)
		e.Must(err)
		setKubeconfig(e.Env, name, kubeconfig)
	}
	wrong.AuthInfos["worker"].Token = planted
	rotate()
	e.WantCluster(name, "ClientConnectionFailed", "does not accept the credential")
	wrong.Clusters["worker"].Server = second.Link.URL
	rotate()
	e.WantCluster(name, "ClientConnectionFailed", "not signed by certificate-authority-data")

	narrow, grant := narrowAccount(first)
	grant(allowing("get list", "kueue.x-k8s.io", "workloads"))
	setKubeconfig(e.Env, name, narrow)
	e.WantCluster(name, "ClientConnectionFailed", "may not get, list and watch Workloads")
	grant(allowing("get list watch", "kueue.x-k8s.io", "workloads"))
	e.WantCluster(name, "Active", "")
	grant() // The open watch goes on working.
	e.WantCluster(name, "ClientConnectionFailed", "may not get, list and watch Workloads")
}

// linkLog records what the Links of ownWorkers tell their handler.
type linkLog struct {
	// seen has the name of each job that an event has carried, and served the context of each Link.
	seen   sync.Map
	served chan context.Context
}

func (l *linkLog) WorkloadTouched(*kueue.Workload)           {}
func (l *linkLog) JobTouched(job *unstructured.Unstructured) { l.seen.Store(job.GetName(), true) }
func (l *linkLog) Run(ctx context.Context)                   { l.served <- ctx }

// ownWorkers returns connections that run in the test's process, beside the operator's, for one MultiKueueCluster.
// They begin when start is called.
func ownWorkers(e *harness.Env, name string) (workers *remote.Workers, start func() *linkLog) {
	e.T.Helper()
	factory := externalversions.NewSharedInformerFactoryWithOptions(versioned.NewForConfigOrDie(e.Cluster.Config), 0,
		externalversions.WithTweakListOptions(func(opts *metav1.ListOptions) { opts.FieldSelector = "metadata.name=" + name }))
	workers, err := remote.New(e.Kube, factory, remote.Options{Namespace: cluster.Namespace, Origin: "own", Clock: clock.RealClock{}})
	e.Must(err)
	return workers, func() *linkLog {
		links := &linkLog{served: make(chan context.Context, 100)}
		var running sync.WaitGroup
		factory.StartWithContext(e.T.Context())
		running.Go(func() {
			workers.Run(e.T.Context(), func(string) {}, func(*remote.Link) remote.Handler { return links })
		})
		e.T.Cleanup(running.Wait)
		return links
	}
}

func awaitLink(e *harness.Env, workers *remote.Workers, name string, connected bool) (worker remote.Worker) {
	e.T.Helper()
	e.Eventually("the worker to be connected, or not", func() error {
		worker = workers.Get(name)
		return harness.Differ(worker.Link != nil, connected)
	})
	return worker
}

func TestAKindThatIsMissingOrForbiddenDisablesOnlyItself(t *testing.T) {
	e := fleet.Parallel(t)
	w := e.Workers[0]
	job, gadget := batchv1.SchemeGroupVersion.WithKind("Job"), schema.GroupVersionKind{Group: e.Name("a.example.com"), Version: "v1", Kind: "Gadget"}
	rights := []rbacv1.PolicyRule{allowing("get list watch", "kueue.x-k8s.io", "workloads"), allowing("list watch", "batch", "jobs")}
	kubeconfig, grant := narrowAccount(w)
	grant(rights...)
	e.Register(w.ClusterName, kubeconfig)
	w.Job("ours", "", harness.Label(workload.OriginLabel, "own"))
	w.Job("theirs", "", harness.Label(workload.OriginLabel, "another"))

	workers, start := ownWorkers(e.Env, w.ClusterName)
	workers.SetKinds([]schema.GroupVersionKind{job, gadget})
	links := start()
	wantFaults := func(want ...string) *remote.Link {
		t.Helper()
		var link *remote.Link
		e.Eventually("the faults of the kinds", func() error {
			link = awaitLink(e.Env, workers, w.ClusterName, true).Link
			faults, complete := link.KindFaults()
			return errors.Join(harness.Differ(complete, true), harness.Differ(faults, want))
		})
		return link
	}
	missing := "the server does not serve Gadget of " + gadget.GroupVersion().String()
	jobs, err := wantFaults(missing).Jobs(job)
	e.Must(err)
	cached, _ := jobs.Cached.Namespace(e.Namespace).List(labels.Everything())
	if len(cached) != 1 || cached[0].GetName() != "ours" {
		t.Errorf("the cache has %v, want only the Job of this origin", cached)
	}

	crd := filepath.Join(t.TempDir(), "crd.yaml")
	e.Must(os.WriteFile(crd, fmt.Appendf(nil, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgetry.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Gadget, plural: gadgetry}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, gadget.Group), 0o600))
	w.Apply(crd)
	wantFaults("the credential may not get, list and watch Gadget of " + gadget.GroupVersion().String() + " in all namespaces")
	grant(append(rights, allowing("list watch", gadget.Group, "gadgetry"))...)
	wantFaults()
	w.Objects("gadgetry.v1." + gadget.Group).Create(fmt.Sprintf(
		"{apiVersion: %s, kind: Gadget, metadata: {name: late, labels: {%s: own}}}", gadget.GroupVersion(), workload.OriginLabel))
	e.Eventually("news of both kinds", func() error {
		_, ours := links.seen.Load("ours")
		_, late := links.seen.Load("late")
		return harness.Differ(ours && late, true)
	})
	_, err = w.Cluster.Kubectl(e.Ctx, "delete", "--filename", crd)
	e.Must(err)
	wantFaults(missing)
	workers.SetKinds([]schema.GroupVersionKind{job})
	wantFaults()
}

func TestTheTimeOfADisconnectionOutlastsTriesRotationAndDeletion(t *testing.T) {
	e := fleet.Parallel(t)
	w := e.Workers[0]
	e.Register(w.ClusterName, w.Kubeconfig())
	workers, start := ownWorkers(e.Env, w.ClusterName)
	links := start()
	old := awaitLink(e.Env, workers, w.ClusterName, true).Link
	serving := <-links.served

	cut := time.Now()
	w.Link.Cut()
	since := awaitLink(e.Env, workers, w.ClusterName, false).DisconnectedSince
	if since.Before(cut) {
		t.Errorf("cut at %s, but disconnected since %s", cut, since)
	}
	e.Eventually("the Link's context to end", func() error { return harness.Differ(serving.Err() != nil, true) })
	wantReason := func(reason string) {
		t.Helper()
		e.Eventually("the reason", func() error { return harness.Differ(workers.Get(w.ClusterName).Reason, reason) })
		e.Must(harness.Differ(workers.Get(w.ClusterName).DisconnectedSince, since))
	}
	setKubeconfig(e.Env, w.ClusterName, []byte("junk"))
	wantReason("InsecureKubeConfig")
	setKubeconfig(e.Env, w.ClusterName, w.Kubeconfig())
	wantReason("ClientConnectionFailed")

	w.Link.Restore()
	e.Must(harness.Differ(awaitLink(e.Env, workers, w.ClusterName, true).DisconnectedSince, time.Time{}))
	if _, err := old.Client.Workloads(e.Namespace).List(e.Ctx, metav1.ListOptions{}); !errors.Is(err, remote.ErrDisconnected) {
		t.Errorf("a call on the old Link gave %v", err)
	}

	deleted := time.Now()
	harness.Delete(e.Env, e.Kueue.MultiKueueClusters(), w.ClusterName)
	since = awaitLink(e.Env, workers, w.ClusterName, false).DisconnectedSince
	if since.Before(deleted) {
		t.Errorf("deleted at %s, but disconnected since %s", deleted, since)
	}
	wantReason("NotFound")
}

// The mock stands before a worker, and fails at Jobs alone.
func TestAServerErrorLeavesAKindInDoubt(t *testing.T) {
	e := fleet.Parallel(t)
	name, job := e.Workers[0].ClusterName, batchv1.SchemeGroupVersion.WithKind("Job")
	config, err := clientcmd.RESTConfigFromKubeConfig(e.Workers[0].Kubeconfig())
	e.Must(err)
	transport, err := rest.TransportFor(config)
	e.Must(err)
	e.Register(name, mockServer(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/jobs") {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		passOn := httputil.ReverseProxy{Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: strings.TrimPrefix(config.Host, "https://")})
			r.Out.Header.Del("Authorization")
		}}
		passOn.ServeHTTP(w, r)
	}))
	workers, start := ownWorkers(e.Env, name)
	workers.SetKinds([]schema.GroupVersionKind{job})
	start()
	e.Eventually("the fault of Jobs", func() error {
		link := awaitLink(e.Env, workers, name, true).Link
		faults, _ := link.KindFaults()
		_, err := link.Jobs(job)
		return errors.Join(harness.Differ(errors.Is(err, remote.ErrPending), true),
			harness.Differ(faults, []string{"Job of batch/v1 cannot be read: the server answers with status 500"}))
	})
}

func TestAWorkerThatStaysDownShowsTheBackoffAndCostsNoWrite(t *testing.T) {
	e := fleet.Parallel(t)
	var tries atomic.Int32
	name := e.Workers[0].ClusterName
	e.Register(name, mockServer(t, func(w http.ResponseWriter, _ *http.Request) {
		tries.Add(1)
		w.WriteHeader(http.StatusBadGateway)
	}))
	e.WantCluster(name, "ClientConnectionFailed", "status 502. It is tried again with a backoff from 250ms to 4s")
	before, sofar := harness.Get(e.Env, e.Kueue.MultiKueueClusters(), name), tries.Load()
	e.Eventually("three more tries", func() error { return harness.Differ(tries.Load() >= sofar+3, true) })
	e.Settle()
	e.Must(harness.Differ(harness.Get(e.Env, e.Kueue.MultiKueueClusters(), name), before))
}
