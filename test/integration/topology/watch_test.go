package topology_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/nodes"
	"github.com/sluice/sluice/test/integration/harness"
)

// counting counts the watches that are open, and all requests.
type counting struct {
	http.RoundTripper
	watches, requests *atomic.Int32
}

func (c counting) RoundTrip(request *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	response, err := c.RoundTripper.RoundTrip(request)
	if err == nil && strings.Contains(request.URL.RawQuery, "watch=true") {
		c.watches.Add(1)
		response.Body = closing{response.Body, sync.OnceFunc(func() { c.watches.Add(-1) })}
	}
	return response, err
}

type closing struct {
	io.ReadCloser
	closed func()
}

func (c closing) Close() error {
	c.closed()
	return c.ReadCloser.Close()
}

// The Watch is the test's own, and is shown no Topology of another test.
func TestNodesAndPodsAreWatchedOnlyWhileATopologyExists(t *testing.T) {
	e := suite.Parallel(t)
	var watches, requests atomic.Int32
	config := rest.CopyConfig(e.Cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counting{next, &watches, &requests} })
	topologies := kueueinformers.NewFilteredTopologyInformer(versioned.NewForConfigOrDie(e.Cluster.Config), 0, nil, func(opts *metav1.ListOptions) {
		opts.FieldSelector = "metadata.name=" + e.Name("only")
	})
	watch, err := nodes.NewWatch(kubernetes.NewForConfigOrDie(config), topologies)
	e.Must(err)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(e.Ctx)
	defer cancel()
	var fed atomic.Pointer[nodes.Caches]
	running.Go(func() { topologies.RunWithContext(ctx) })
	running.Go(func() { watch.Run(ctx, func(caches *nodes.Caches) error { fed.Store(caches); return nil }) })
	catchUp := func() { e.Must(watch.CatchUp(ctx, metadata.NewForConfigOrDie(config), time.Minute)) }
	catchUp()
	time.Sleep(1500 * time.Millisecond) // This watch is the test's own, so the operator cannot say when it is idle.
	e.Must(harness.Differ(requests.Load(), 0))

	for _, host := range []string{"n1", "n2"} {
		harness.Create(e, e.Kueue.Topologies(), &kueue.Topology{
			ObjectMeta: metav1.ObjectMeta{Name: e.Name("only")}, Spec: kueue.TopologySpec{Levels: []kueue.TopologyLevel{{NodeLabel: corev1.LabelHostname}}},
		})
		e.Eventually("two watches", func() error { return harness.Differ(fed.Load() != nil && watches.Load() == 2, true) })
		e.Node("none", host, "cpu=1")
		catchUp()
		e.Must(harness.Differ(len(fed.Load().Named(e.Name(host))), 1))

		harness.Delete(e, e.Kueue.Topologies(), e.Name("only"))
		e.Eventually("the watches to end", func() error { return harness.Differ(fed.Load() == nil && watches.Load() == 0, true) })
	}
}
