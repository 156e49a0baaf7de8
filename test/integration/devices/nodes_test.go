package devices_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/manifests"
	"github.com/sluice/sluice/test/integration/harness"
)

// storeMappings puts the mappings where the plugin reads them. The suite gives them only to the operator, as a file.
func (e env) storeMappings() {
	e.T.Helper()
	harness.Update(e.Env, e.Kube.CoreV1().ConfigMaps(manifests.Namespace), manifests.ConfigMapName, func(stored *corev1.ConfigMap) {
		stored.Data[manifests.ConfigKey] = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration" + suite.Operator.Amend
	})
}

func TestNodesCountsAllocatedDevices(t *testing.T) {
	e := begin(t)
	e.storeMappings()
	e.plainQueue(plenty)
	e.addGPUs("plain", "large", 4)
	e.Job("job", "main", e.template("three", exactly(3, gpu)))
	e.wantOn("job", "plain")
	nodes := "nodes --flavor " + e.Name("plain")
	e.wantPluginSays(nodes, "gpus 4 1 3 0 0")
	e.finishAndFree("job")
	e.wantPluginSays(nodes, "gpus 4 4 0 0 0")
}

func TestNodesCountsPartitionsAndSharesAsTheyAreCharged(t *testing.T) {
	e := begin(t)
	e.storeMappings()
	e.placingQueue("r1/n1")
	e.addPartitions("n1")
	e.addDivisible("n1")
	e.Job("part", "main", e.template("part", exactly(1, partition, where("model", "large"))))
	e.Job("share", "main", e.template("share", exactly(1, divisible)))
	e.wantOn("part", "n1")
	e.wantOn("share", "n1")
	rows := []string{"parts 80Gi 40Gi 40Gi 0 0", "shares 32Gi 28Gi 4Gi 0 0"}
	e.wantPluginSays("nodes --flavor "+e.Name("placed"), rows...)

	// The operator counts for a user who may not read the devices.
	_, err := e.Cluster.Kubectl(e.Ctx, "create", "rolebinding", "user", "--namespace="+e.Namespace, "--clusterrole=sluice-batch-user", "--user=researcher")
	e.Must(err)
	e.wantPluginSays("nodes --by rack --as researcher", rows...)
}
