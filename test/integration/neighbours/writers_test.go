// Package neighbours tests the operator among others who write its objects, call its port, limit it or come in crowds.
package neighbours

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Main(m) }

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

// configurationWrites counts the operator's writes to its webhook configurations.
func configurationWrites(e *harness.Env) (count int) {
	writes, err := e.Cluster.Writes()
	e.Must(err)
	for _, write := range writes {
		if write.Name == "zz-sluice" || write.Resource == "validatingwebhookconfigurations" {
			count++
		}
	}
	return count
}

// isQueued returns nil if a Job without a queue label would be suspended in a namespace.
func isQueued(e *harness.Env, namespace string) error {
	job, err := e.Kube.BatchV1().Jobs(namespace).Create(e.Ctx, harness.NewJob("probe", ""), dryRun)
	if err == nil && !*job.Spec.Suspend {
		err = fmt.Errorf("a Job in %s would run unqueued", namespace)
	}
	return err
}

func addDefaultQueue(e *harness.Env, namespace string) error {
	queue := &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: kueue.LocalQueueSpec{ClusterQueue: e.Name("main")}}
	_, err := e.Kueue.LocalQueues(namespace).Create(e.Ctx, queue, metav1.CreateOptions{})
	return err
}

func addNamespace(e *harness.Env, short string) (string, error) {
	_, err := e.Kube.CoreV1().Namespaces().Create(e.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Name(short)}}, metav1.CreateOptions{})
	return e.Name(short), err
}

// enforce does what AKS' admissions enforcer does, and returns how many entries lacked its expression.
func enforce(e *harness.Env) (lacking int) {
	theirs := metav1.LabelSelectorRequirement{Key: "kubernetes.azure.com/managedby", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"aks"}}
	add := func(selector *metav1.LabelSelector) {
		if !slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == theirs.Key }) {
			selector.MatchExpressions = append(selector.MatchExpressions, theirs)
			lacking++
		}
	}
	api := e.Kube.AdmissionregistrationV1()
	harness.Update(e, api.MutatingWebhookConfigurations(), "zz-sluice", func(c *registrationv1.MutatingWebhookConfiguration) {
		for _, entry := range c.Webhooks {
			add(entry.NamespaceSelector)
		}
	})
	harness.Update(e, api.ValidatingWebhookConfigurations(), "sluice", func(c *registrationv1.ValidatingWebhookConfiguration) {
		for _, entry := range c.Webhooks {
			add(entry.NamespaceSelector)
		}
	})
	return lacking
}

func TestAProvidersAdditionsAreKeptAndGitOpsOpensNoGap(t *testing.T) {
	e := suite.Serial(t).Env
	e.Queue("main", "cpu=1")
	e.Must(addDefaultQueue(e, e.Namespace))
	if enforce(e) == 0 {
		t.Fatal("the provider had nothing to add")
	}
	e.Settle()
	later, err := addNamespace(e, "later")
	e.Must(errors.Join(err, addDefaultQueue(e, later)))
	e.Settle()
	before := configurationWrites(e)
	e.Must(harness.Differ(enforce(e), 0))
	e.Settle()
	e.Must(harness.Differ(configurationWrites(e), before))

	applying, done := context.WithCancel(e.Ctx)
	var (
		probing sync.WaitGroup
		gap     error
	)
	probing.Go(func() {
		for applying.Err() == nil && gap == nil {
			gap = errors.Join(isQueued(e, e.Namespace), isQueued(e, later))
		}
	})
	for _, flags := range [][]string{nil, {"--server-side", "--force-conflicts", "--field-manager=gitops"}, nil} {
		_, applyErr := e.Cluster.Kubectl(e.Ctx, append([]string{"apply", "--kustomize", "manifests"}, flags...)...)
		err = errors.Join(err, applyErr)
		enforce(e)
	}
	done()
	probing.Wait()
	e.Must(errors.Join(err, gap))
	e.Settle()
	enforce(e)
	e.Settle()
	before = configurationWrites(e)
	e.Must(harness.Differ(enforce(e), 0))
	e.Settle()
	e.Must(harness.Differ(configurationWrites(e), before))
}

func TestAThousandNamespacesGetADefaultQueueAtOnce(t *testing.T) {
	const crowd = 1000
	e := suite.Serial(t).Env
	e.Queue("main", "cpu=1")
	// The namespaces are not named as the test's, so that the closing checks need not wait for a thousand statuses.
	name := func(i int) string { return fmt.Sprint("crowd-", i) }
	var namespaces, queues errgroup.Group
	namespaces.SetLimit(16)
	for i := range crowd {
		namespaces.Go(func() error {
			_, err := e.Kube.CoreV1().Namespaces().Create(e.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name(i)}}, metav1.CreateOptions{})
			return err
		})
	}
	e.Must(namespaces.Wait())
	before := configurationWrites(e)
	queues.SetLimit(250) // An API server lets in about so many requests of one user, but any number of this administrator's.
	for i := range crowd {
		queues.Go(func() error {
			if err := addDefaultQueue(e, name(i)); err != nil || i%50 != 0 {
				return err
			}
			return isQueued(e, name(i))
		})
	}
	e.Must(queues.Wait())
	writes := configurationWrites(e) - before
	t.Log(writes, "writes")
	if writes > crowd/10 {
		t.Errorf("the webhook configurations were written %d times", writes)
	}
}
