package install

import (
	"net/http"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/client-go/rest"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestTheOperatorHasItsOwnShareOfTheAPIServer(t *testing.T) {
	e := suite.Parallel(t)
	config, err := e.Cluster.ConfigFor(e.Ctx, cluster.Namespace, "sluice")
	e.Must(err)
	client, err := rest.HTTPClientFor(config)
	e.Must(err)
	for path, level := range map[string]string{
		"/apis/kueue.x-k8s.io/v1beta2/namespaces/" + e.Namespace + "/workloads":           "sluice",
		"/apis/kueue.x-k8s.io/v1beta2/clusterqueues":                                      "sluice",
		"/apis/coordination.k8s.io/v1/namespaces/" + cluster.Namespace + "/leases/sluice": "leader-election",
	} {
		want := harness.Get(e, e.Kube.FlowcontrolV1().PriorityLevelConfigurations(), level).UID
		e.Eventually(path+" to have the priority level "+level, func() error {
			request, err := http.NewRequestWithContext(e.Ctx, http.MethodGet, config.Host+path, nil)
			e.Must(err)
			response, err := client.Do(request)
			e.Must(err)
			e.Must(response.Body.Close())
			return harness.Differ(response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID), string(want))
		})
	}
}
