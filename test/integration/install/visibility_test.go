package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const visibility = "/apis/visibility.kueue.x-k8s.io/v1beta2"

// addVisibility applies the overlay until the test ends.
func addVisibility(e *harness.Env) {
	e.T.Helper()
	e.Must(e.Cluster.AddEndpoint(e.Ctx, cluster.Namespace))
	_, err := e.Cluster.Kubectl(e.Ctx, "apply", "-k", "manifests/visibility")
	e.Must(err)
	e.T.Cleanup(func() {
		_, err := e.Cluster.Kubectl(e.Ctx, "delete", "-k", "manifests/visibility/api")
		e.Must(err)
		e.Eventually("discovery to be without it", func() error { return harness.Differ(discovered(e), "") })
	})
	e.Eventually("the API to be discovered", func() error {
		return harness.Differ(discovered(e), "v1beta2 4, v1beta1 4, ")
	})
}

// discovered lists the versions of the API with their numbers of resources, or gives the error.
func discovered(e *harness.Env) (found string) {
	groups, lists, err := e.Kube.Discovery().ServerGroupsAndResources()
	if err != nil {
		return err.Error()
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			for _, list := range lists {
				if strings.HasPrefix(group.Name, "visibility.") && list.GroupVersion == version.GroupVersion {
					found += fmt.Sprintf("%s %d, ", version.Version, len(list.APIResources))
				}
			}
		}
	}
	return found
}

// pendingAt gives the status of a request and, for each item, its job, queue, priority and both positions.
func pendingAt(e *harness.Env, config *rest.Config, uri string) string {
	var status int
	body, _ := kubernetes.NewForConfigOrDie(config).Discovery().RESTClient().Get().RequestURI(uri).Do(e.Ctx).StatusCode(&status).Raw()
	var summary struct {
		Items []struct {
			Metadata                                               metav1.ObjectMeta
			LocalQueueName                                         string
			Priority, PositionInClusterQueue, PositionInLocalQueue int
		}
	}
	got := fmt.Sprint(status)
	if status == http.StatusOK {
		e.Must(json.Unmarshal(body, &summary))
		e.Must(harness.Differ(summary.Items != nil, true))
	}
	for _, item := range summary.Items {
		got += fmt.Sprintf("; %s %s %d %d %d", item.Metadata.OwnerReferences[0].Name, item.LocalQueueName, item.Priority, item.PositionInClusterQueue, item.PositionInLocalQueue)
	}
	return got
}

func TestPendingWorkloads(t *testing.T) {
	e := suite.Serial(t)
	admin, user := account(e.Env, "sluice-batch-admin", true), account(e.Env, "sluice-batch-user", false)
	viewer := account(e.Env, "view", false)
	want := func(config *rest.Config, uri, want string) {
		t.Helper()
		e.Eventually(uri, func() error { return harness.Differ(pendingAt(e.Env, config, uri), want) })
	}
	ofCluster := visibility + "/clusterqueues/" + e.Name("main") + "/pendingworkloads"
	ofLocal := func(name string) string {
		return visibility + "/namespaces/" + e.Namespace + "/localqueues/" + name + "/pendingworkloads"
	}
	e.Queue("main", "cpu=1")
	e.LocalQueue("other", "main")
	e.LocalQueue("lost", "missing")
	e.Job("running", "main")
	e.WantRunning("running")
	e.Job("c", "main", e.PriorityOf(1))
	e.Job("a", "main", e.PriorityOf(3), harness.Requests("cpu=9"))
	e.Job("b", "other", e.PriorityOf(2))
	e.Job("inactive", "main", e.PriorityOf(4))
	e.Job("lost", "lost")
	harness.Update(e.Env, e.Workloads, e.WantWaiting("inactive", "cpu").Name, func(wl *kueue.Workload) { wl.Spec.Active = new(false) })
	// Kueue's command line leaves the position blank for this answer, and fails on any other error.
	want(admin, ofCluster, "404")

	addVisibility(e.Env)
	const a, b, c = "; a main 3 0 0", "; b other 2 1 0", "; c main 1 2 1"
	for uri, items := range map[string]string{
		ofCluster: "200" + a + b + c, strings.Replace(ofCluster, "v1beta2", "v1beta1", 1): "200" + a + b + c,
		ofCluster + "?offset=1&limit=1": "200" + b, ofCluster + "?offset=-1&limit=0": "200" + a + b + c,
		ofCluster + "?offset=3": "200", ofCluster + "?limit=-1": "200", ofCluster + "?offset=many": "400",
		ofLocal("main"): "200" + a + c, ofLocal("main") + "?offset=1": "200" + c, ofLocal("lost"): "200", ofLocal("none"): "404",
		visibility + "/clusterqueues/none/pendingworkloads": "404",
	} {
		want(admin, uri, items)
	}
	want(e.Cluster.Config, visibility+"/clusterqueues", "404")
	for _, config := range []*rest.Config{user, viewer} {
		want(config, ofLocal("other"), "200"+b)
		want(config, ofCluster, "403")
	}

	// Those who reach the operator's own port are held to the same rights.
	direct := func(path string, header http.Header, want int) error {
		status, _ := askReplica(e.Env, "webhook", path, header)
		return harness.Differ(status, want)
	}
	bearer := http.Header{"Authorization": {"Bearer " + user.BearerToken}}
	e.Must(errors.Join(
		direct(ofLocal("main"), bearer, http.StatusOK), direct(ofCluster, bearer, http.StatusForbidden),
		direct(ofCluster, http.Header{"X-Remote-User": {"admin"}, "X-Remote-Group": {"system:masters"}}, http.StatusUnauthorized),
	))

	// This is how Kueue leaves an APIService of the same name.
	const name = "apiservice/v1beta2.visibility.kueue.x-k8s.io"
	_, err := e.Cluster.Kubectl(e.Ctx, "patch", name, "--type=merge", "--patch", `{"spec": {"caBundle": null, "insecureSkipTLSVerify": true}}`)
	e.Must(err)
	e.Eventually("the CA to be back", func() error {
		spec, err := e.Cluster.Kubectl(e.Ctx, "get", name, "-o", "jsonpath={.spec}")
		return errors.Join(err, harness.Differ(strings.Contains(spec, "caBundle") && !strings.Contains(spec, "insecure"), true))
	})
	e.Finish("running")
	want(admin, ofCluster, "200"+a+"; c main 1 1 1")
}
