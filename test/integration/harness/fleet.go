package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
)

// Fleet is a Suite of a manager and its workers, of which there are two unless OneWorker is set.
type Fleet struct {
	// Manager and Worker are how the operators run unless a serial test restarts the manager's.
	Manager, Worker cluster.OperatorOptions
	// Controllers are the other projects' controllers that each cluster runs.
	Controllers []cluster.Controller
	OneWorker   bool
	// Gangs is the clusters' option of that name.
	Gangs bool

	suites []Suite
}

// Main is Suite.Main.
func (f *Fleet) Main(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	flag.Parse()

	f.suites = make([]Suite, 3)
	if f.OneWorker {
		f.suites = f.suites[:2]
	}
	ctx, cancel := context.WithCancel(context.Background())
	clusters, err := cluster.StartWithWorkers(ctx, cluster.Options{Controllers: f.Controllers, Gangs: f.Gangs}, len(f.suites)-1)
	if err != nil {
		log.Fatal(err)
	}
	var starting sync.WaitGroup
	errs := make([]error, len(f.suites))
	for i, opts := range []cluster.OperatorOptions{f.Manager, f.Worker, f.Worker}[:len(f.suites)] {
		f.suites[i].cluster, f.suites[i].Operator = clusters[i], opts
		starting.Go(func() { errs[i] = f.suites[i].start(ctx) })
	}
	starting.Wait()
	err = errors.Join(errs...)
	passed := err == nil && m.Run() == 0
	cancel()
	for i, name := range []string{"manager", "first worker", "second worker"}[:len(f.suites)] {
		if passed {
			clusters[i].Stop()
		} else {
			clusters[i].StopKeepingLogs()
			fmt.Printf("The logs of the %s are in %s\n", name, clusters[i].Dir)
		}
	}
	if err != nil {
		log.Fatal(err)
	}
}

// FleetEnv is one test's share of the clusters. Its own methods act on the manager. The namespace, and so
// Name, is the same in all, and all get the closing checks.
type FleetEnv struct {
	*Env
	Workers []*Worker
}

// Worker is one test's share of a worker.
type Worker struct {
	*Env
	// ClusterName names its MultiKueueCluster and Secret on the manager, once Register has made them.
	ClusterName string
	// Link is this test's own way from the manager to the worker, and shows only the test's namespace.
	// So a test that cuts or stalls it can run beside others.
	Link *cluster.Proxy
}

// Parallel is Suite.Parallel.
func (f *Fleet) Parallel(t *testing.T) *FleetEnv {
	t.Helper()
	t.Parallel()
	e := f.suites[0].newEnv(t)
	e.operator = f.suites[0].operator
	return f.spread(e, func() {})
}

// Serial is Suite.Serial. The second result kills and restarts the manager's operator.
func (f *Fleet) Serial(t testing.TB) (*FleetEnv, SerialEnv) {
	t.Helper()
	s := &f.suites[0]
	e := SerialEnv{s.newEnv(t)}
	t.Cleanup(func() {
		if running := s.cluster.Operators(); len(running) != 1 || running[0] != s.operator {
			s.operator = e.Restart(s.Operator)
		}
	})
	return f.spread(e.Env, func() {
		if len(s.cluster.Operators()) == 0 {
			s.operator = e.Restart(s.Operator)
		}
	}), e
}

func (f *Fleet) spread(manager *Env, beforeClosing func()) *FleetEnv {
	t, e := manager.T, &FleetEnv{Env: manager, Workers: make([]*Worker, len(f.suites)-1)}
	t.Helper()
	for i := range e.Workers {
		s := &f.suites[i+1]
		w := &Worker{Env: s.newEnvIn(t, e.Namespace), ClusterName: e.Name(fmt.Sprint("worker-", i))}
		w.operator = s.operator
		var err error
		w.Link, err = s.cluster.NewProxy(e.Namespace)
		e.Must(err)
		e.Workers[i] = w
		t.Cleanup(func() {
			// Later tests need not pay for this one's connections. It may have none.
			_ = e.Kueue.MultiKueueClusters().Delete(e.Ctx, w.ClusterName, metav1.DeleteOptions{})
			w.Link.Close()
		})
	}
	t.Cleanup(func() {
		beforeClosing()
		e.close()
	})
	return e
}

// ManagerSuite returns the suite of the manager, for a test that needs no worker.
func (f *Fleet) ManagerSuite() *Suite { return &f.suites[0] }

func (e *FleetEnv) all() []*Env {
	envs := []*Env{e.Env}
	for _, w := range e.Workers {
		envs = append(envs, w.Env)
	}
	return envs
}

// Settle waits until all the operators are idle at the same time.
func (e *FleetEnv) Settle() {
	e.T.Helper()
	settle(func() error { return nil }, e.all()...)
}

func (e *FleetEnv) close() {
	e.T.Helper()
	defer func() {
		if e.T.Failed() {
			e.logState()
			for _, w := range e.Workers {
				e.T.Log("on", w.ClusterName)
				w.logState()
			}
		}
	}()
	if e.T.Failed() {
		return
	}
	settle(func() error {
		problem := errors.Join(e.checkHistory(), e.checkAlive())
		for _, w := range e.Workers {
			if err := errors.Join(check(w.history.changes(), w.owns), w.checkAlive()); err != nil {
				problem = errors.Join(problem, fmt.Errorf("on %s: %w", w.ClusterName, err))
			}
		}
		return problem
	}, e.all()...)
}

// Kubeconfig returns a new one for the worker's Link, with the rights of the shipped role and no others.
func (w *Worker) Kubeconfig() []byte {
	w.T.Helper()
	kubeconfig, err := w.Link.Kubeconfig(w.Ctx, cluster.Namespace, cluster.ManagerAccount)
	w.Must(err)
	return kubeconfig
}

// Register creates a Secret with a kubeconfig and a MultiKueueCluster that names it, both of that stored name.
func (e *Env) Register(name string, kubeconfig []byte) {
	e.T.Helper()
	meta := metav1.ObjectMeta{Name: name}
	Create(e, e.Kube.CoreV1().Secrets(cluster.Namespace), &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"kubeconfig": kubeconfig}})
	Create(e, e.Kueue.MultiKueueClusters(), &kueue.MultiKueueCluster{ObjectMeta: meta, Spec: kueue.MultiKueueClusterSpec{
		ClusterSource: kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{Location: name}},
	}})
}

// WantCluster waits until the Active condition of the MultiKueueCluster of that stored name has a reason and a text.
func (e *Env) WantCluster(name, reason, text string) {
	e.T.Helper()
	want := Condition{Type: "Active", Status: metav1.ConditionFalse, Reason: reason, Text: text}
	if reason == "Active" {
		want.Status = metav1.ConditionTrue
	}
	e.Eventually(fmt.Sprintf("MultiKueueCluster %s to have %+v", name, want), func() error {
		return want.In(Get(e, e.Kueue.MultiKueueClusters(), name).Status.Conditions)
	})
}

// DispatchCheck creates a MultiKueueConfig of those stored cluster names and an AdmissionCheck that refers to it,
// both of the given name. The result gives a ClusterQueue that check.
func (e *Env) DispatchCheck(name string, clusters ...string) QueueOption {
	e.T.Helper()
	meta := metav1.ObjectMeta{Name: e.Name(name)}
	Create(e, e.Kueue.MultiKueueConfigs(), &kueue.MultiKueueConfig{ObjectMeta: meta, Spec: kueue.MultiKueueConfigSpec{Clusters: clusters}})
	Create(e, e.Kueue.AdmissionChecks(), &kueue.AdmissionCheck{ObjectMeta: meta, Spec: kueue.AdmissionCheckSpec{
		ControllerName: "kueue.x-k8s.io/multikueue",
		Parameters:     &kueue.AdmissionCheckParameters{APIGroup: "kueue.x-k8s.io", Kind: "MultiKueueConfig", Name: meta.Name},
	}})
	return func(spec *kueue.ClusterQueueSpec) {
		if spec.AdmissionChecksStrategy == nil {
			spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{}
		}
		rules := &spec.AdmissionChecksStrategy.AdmissionChecks
		*rules = append(*rules, kueue.AdmissionCheckStrategyRule{Name: meta.Name})
	}
}

// Connect registers the workers and waits until they are connected. It returns DispatchCheck("dispatch") over them:
//
//	e.Queue("main", "cpu=4", e.Connect())
//	e.Workers[0].Queue("main", "cpu=1")
func (e *FleetEnv) Connect() QueueOption {
	e.T.Helper()
	var names []string
	for _, w := range e.Workers {
		e.Register(w.ClusterName, w.Kubeconfig())
		names = append(names, w.ClusterName)
	}
	for _, w := range e.Workers {
		e.WantCluster(w.ClusterName, "Active", "")
	}
	return e.DispatchCheck("dispatch", names...)
}
