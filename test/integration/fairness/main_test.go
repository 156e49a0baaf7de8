// Package fairness tests fair sharing within a cohort, and admission fair sharing within a ClusterQueue.
package fairness

import (
	"log"
	"os"
	"testing"

	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const examples = "manifests/examples/sharing/"

var suite harness.Suite

func TestMain(m *testing.M) {
	config, err := os.ReadFile("../../../" + examples + "operator-config.yaml")
	if err != nil {
		log.Fatal(err)
	}
	suite.Operator.Config = string(config)
	suite.Main(m)
}

func configured(settings string) cluster.OperatorOptions {
	return cluster.OperatorOptions{Config: "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n" + settings}
}
