//go:build node

package node

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/test/integration/harness"
)

const (
	ours         = "kubectl -n sluice-system "
	awaitRollout = ours + "rollout status deployment/sluice\n"
)

func (e *env) wantOutput(script, text string) {
	e.T.Helper()
	out, err := shell(e.Ctx, script)
	e.Must(err)
	if !strings.Contains(out, text) {
		e.T.Errorf("%s prints %q, want %q in it", script, out, text)
	}
}

func (e *env) wantAJobToRun(name string) {
	e.T.Helper()
	e.Job(name, "main", script("true"))
	e.WantCondition(name, harness.Condition{Type: "Finished", Reason: "Succeeded"})
}

// editConfiguration returns a script that applies a sed command to the stored configuration.
func editConfiguration(command string) string {
	return ours + "get configmap sluice-config -o yaml | sed '" + command + "' | kubectl replace -f -\n"
}

func TestDeletingAndApplyingTheManifestsKeepsQueuesAndConfiguration(t *testing.T) {
	e := newEnv(suite.Alone(t))
	e.Queue("main", "cpu=1")
	e.run(editConfiguration("s/kind: Configuration$/kind: Configuration # edited/"))
	e.wantOutput("kubectl delete -f dist/manifests.yaml 2>&1 || true", "it is kept")
	e.run(ours + "wait --for=delete pods --all --timeout=170s\nkubectl apply -f dist/manifests.yaml\n" + awaitRollout)
	e.wantOutput(ours+"get configmap sluice-config -o yaml", "# edited")
	e.wantAJobToRun("job")
}

func TestABrokenConfigurationTakesNoReplicaDown(t *testing.T) {
	e := newEnv(suite.Alone(t))
	e.Queue("main", "cpu=1")
	e.run(editConfiguration("s/integrations:/integratoins:/"))
	t.Cleanup(func() {
		e.run(editConfiguration("s/integratoins:/integrations:/"))
		e.Must(restartOperator(e.Ctx))
	})
	e.run(ours + "delete pods --all\n" + awaitRollout)
	e.wantOutput(ours+"logs deployment/sluice", `unknown field \"integratoins\"`)
	e.wantAJobToRun("job")
}

func TestTheOperatorRunsOnTheHostsNetworkAndAnotherPortAboveEveryJob(t *testing.T) {
	e := newEnv(suite.Alone(t))
	e.Queue("main", "cpu=1")
	// One node has room for only one replica on its own network.
	const stop = ours + "delete deployment sluice --cascade=foreground\n"
	t.Cleanup(func() { e.run(stop + "kubectl apply -f dist/manifests.yaml\n" + awaitRollout) })
	e.run(stop + `mkdir overlay; cp -RL manifests overlay/; sed 's/=:9443/=:9555/; s/containerPort: 9443/containerPort: 9555/' dist/manifests.yaml >overlay/all.yaml
		echo '{resources: [all.yaml], components: [manifests/host-network], replicas: [{name: sluice, count: 1}]}' >overlay/kustomization.yaml
		kubectl apply -k overlay
		` + awaitRollout)
	// People cannot create a priority class above one billion.
	e.wantOutput(ours+"get pods -o jsonpath='{.items[*].spec.hostNetwork} {..ports[0].hostPort} {.items[*].spec.priority}'", "true 9555 2000000000")
	e.wantAJobToRun("job")
}
