package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/test/cluster"
)

func output(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = "../..", os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return strings.TrimSpace(string(out))
}

func small(scenarios string) plan {
	return plan{runs: 1, scenarios: scenarios, churn: 4, backlog: 5, handOvers: 1, burst: 2, large: 3, scale: 0.001, timeout: 10 * time.Minute}
}

// Sluice stands in for a peer, so that the way to run one is tested too. No figure that is a time is judged.
func TestAPeerGoesThroughChurn(t *testing.T) {
	p, dir := small("churn"), t.TempDir()
	p.peerOnly, p.peer = true, cluster.Peer{Binary: filepath.Join(dir, "peer"), Manifests: filepath.Join(dir, "peer.yaml")}
	if err := cluster.BuildOperator("../..", p.peer.Binary); err != nil {
		t.Fatal(err)
	}
	manifests := output(t, output(t, "hack/tool.sh", "kubectl"), "kustomize", "manifests")
	if err := os.WriteFile(p.peer.Manifests, []byte(manifests), 0o600); err != nil {
		t.Fatal(err)
	}
	all, err := p.execute(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// No Job ends without a Workload, an admission and a start, nor is created without both webhooks.
	for which, least := range map[figure]float64{churnWrites: 3, churnWebhooks: 2} {
		if got := median(all[which][peer]); got < least {
			t.Errorf("%s: got %v, want at least %v", which.name, got, least)
		}
	}
}

func TestOneJobPreemptsSeveral(t *testing.T) {
	all, err := small("preempt").execute(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// A victim is evicted, suspended and released.
	if got := median(all[preemptCosts.writes][sluice]); got < 3 {
		t.Errorf("a victim took %v writes", got)
	}
}

func TestAnElasticJobIsGrown(t *testing.T) {
	all, err := small("elastic").execute(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// A growth is created and admitted, its predecessor finished, and a pod ungated.
	if got := median(all[growWrites][sluice]); got < 4 {
		t.Errorf("a growth took %v writes", got)
	}
}

func TestRatiosAreOfMediansAndAboveOneWhereSluiceIsBetter(t *testing.T) {
	all := results{}
	for _, value := range []float64{40, 1000, 50} {
		all.add(sluice, figures{churnRate: value, handOver: value, churnLostEvents: 0})
	}
	for _, value := range []float64{5, 15} {
		all.add(peer, figures{churnRate: value, handOver: value, churnLostEvents: value})
	}
	all.add(nobody, figures{churnRate: 200, handOver: 40})
	var printed strings.Builder
	all.print(&printed)
	got := strings.Join(strings.Fields(printed.String()), " ")
	for _, want := range []string{"Jobs a second 50 10 5 200 25% 3, 2, 1", "unsuspended, ms 50 10 0.2 40 80% 3, 2, 1", "dropped 0 10 - - - 3, 2, 0"} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, &printed)
		}
	}
}

func TestPlansThatCannotWorkAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*plan){
		`no scenario "chrun"`: func(p *plan) { p.scenarios = "chrun" },
		"-peer-manifests":     func(p *plan) { p.peer.Binary = "kueue" },
		"-backlog":            func(p *plan) { p.backlog-- },
		"-scale":              func(p *plan) { p.scale = 0 },
		"-runs":               func(p *plan) { p.runs = 0 },
	} {
		p := small("backlog")
		spoil(&p)
		if p.check() == nil || !strings.Contains(p.check().Error(), want) {
			t.Errorf("got %v, want an error about %s", p.check(), want)
		}
	}
}
