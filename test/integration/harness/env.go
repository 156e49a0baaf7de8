package harness

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"
	"k8s.io/client-go/util/retry"

	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
)

// Env is one test's share of the cluster. Its methods fail the test on an error.
// Its clients have the administrator's rights.
type Env struct {
	T         testing.TB
	Ctx       context.Context // unlike T.Context, good during cleanup too
	Namespace string
	Cluster   *cluster.Cluster
	Kube      kubernetes.Interface
	Kueue     kueueclient.KueueV1beta2Interface
	Jobs      batchclient.JobInterface      // in Namespace
	Workloads kueueclient.WorkloadInterface // in Namespace

	history  *history
	applied  sets.Set[string]  // names of the cluster-scoped objects that Apply made
	operator *cluster.Operator // must stay alive; nil in a serial test
	order    *order
}

// namespacePrefix begins the name of every test's namespace.
const namespacePrefix = "test-"

func (s *Suite) newEnv(t testing.TB) *Env {
	t.Helper()
	return s.newEnvIn(t, namespacePrefix+rand.String(6))
}

func (s *Suite) newEnvIn(t testing.TB, namespace string) *Env {
	t.Helper()
	s.noteSources.Do(s.readSources)
	e := &Env{
		T: t, Ctx: context.WithoutCancel(t.Context()), Namespace: namespace,
		Cluster: s.cluster, Kube: s.cluster.Client, Kueue: s.kueue.KueueV1beta2(),
		Jobs:      s.cluster.Client.BatchV1().Jobs(namespace),
		Workloads: s.kueue.KueueV1beta2().Workloads(namespace),
		history:   s.history, applied: sets.New[string](), order: new(order),
	}
	Create(e, e.Kube.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	return e
}

// Name returns this test's name for a cluster-scoped object or a further namespace.
// The closing checks cover what is named this way.
func (e *Env) Name(short string) string { return e.Namespace + "-" + short }

// owns says whether an object is this test's.
func (e *Env) owns(namespace, name string) bool {
	if namespace != "" {
		return strings.HasPrefix(namespace, e.Namespace)
	}
	return strings.HasPrefix(name, e.Namespace) || e.applied.Has(name)
}

// Must fails the test if there is an error.
func (e *Env) Must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// Apply applies a YAML file or folder, given from the repository's root, in the
// test's namespace. Cluster-scoped objects keep the names they have there.
func (e *Env) Apply(path string) {
	e.T.Helper()
	e.order.keep()
	out, err := e.Cluster.Kubectl(e.Ctx, "apply", "--namespace", e.Namespace, "--filename", path, "--output=name")
	e.Must(err)
	for _, object := range strings.Fields(out) {
		_, name, _ := strings.Cut(object, "/")
		e.applied.Insert(name)
	}
}

// Writes returns the operator's requests so far to change this test's objects.
// Settle first if they are to be counted. Checkpoints of usage are left out.
func (e *Env) Writes() cluster.Writes {
	e.T.Helper()
	return e.own(e.Cluster.Writes())
}

func (e *Env) allWrites() cluster.Writes {
	e.T.Helper()
	return e.own(e.Cluster.AllWrites())
}

func (e *Env) own(all cluster.Writes, err error) cluster.Writes {
	e.T.Helper()
	e.Must(err)
	var ours cluster.Writes
	for _, write := range all {
		if e.owns(write.Namespace, write.Name) {
			ours = append(ours, write)
		}
	}
	return ours
}

// Refuse makes the API server refuse the operator's writes to a resource, such as
// "workloads/status", in the test's namespace, until lift is called or the test ends.
// The CEL condition over object, oldObject and request may be empty.
func (e *Env) Refuse(resource, when string) (lift func()) {
	e.T.Helper()
	end, err := e.Cluster.Refuse(e.Ctx, cluster.Refusal{Resource: resource, Namespace: e.Namespace, When: when})
	e.Must(err)
	lifted := false
	lift = func() {
		if !lifted {
			lifted = true
			e.Must(end(e.Ctx))
		}
	}
	e.T.Cleanup(lift)
	return lift
}

// Client is a typed client, such as e.Jobs or e.Kueue.ClusterQueues().
type Client[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// Create stores an object and returns what was stored.
func Create[T any](e *Env, client Client[T], object T) T {
	e.T.Helper()
	e.order.keep()
	stored, err := client.Create(e.Ctx, object, metav1.CreateOptions{})
	e.Must(err)
	return stored
}

// Get reads an object by its stored name.
func Get[T any](e *Env, client Client[T], name string) T {
	e.T.Helper()
	stored, err := client.Get(e.Ctx, name, metav1.GetOptions{})
	e.Must(err)
	return stored
}

// Update edits an object in one write, trying again after a conflict.
func Update[T any](e *Env, client Client[T], name string, edit func(T)) {
	e.T.Helper()
	e.Must(TryUpdate(e, client, name, edit))
}

// TryUpdate is Update for an edit that may be refused.
func TryUpdate[T any](e *Env, client Client[T], name string, edit func(T)) error {
	e.T.Helper()
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	return retry.RetryOnConflict(backoff, func() error {
		object := Get(e, client, name)
		edit(object)
		_, err := client.Update(e.Ctx, object, metav1.UpdateOptions{})
		return err
	})
}

// Delete deletes an object as kubectl would, without waiting for it to go.
func Delete[T any](e *Env, client Client[T], name string) {
	e.T.Helper()
	e.Must(client.Delete(e.Ctx, name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}
