package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/cluster"
)

// messages hands on each write whole.
type messages chan string

func (m messages) Write(text []byte) (int, error) {
	m <- string(text)
	return len(text), nil
}

func TestUpRunsItsOwnCommandsAndFollowsTheDeployment(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.Options{NoPods: true})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Stop()
	ctx, cancel := context.WithCancel(t.Context())
	said := make(messages, 10)
	go func() {
		defer close(said)
		if err := stayUp(ctx, c, said); err != nil {
			t.Error(err)
		}
	}()
	defer func() {
		cancel()
		for text := range said {
			t.Log(text)
		}
	}()
	next := func(want string) string {
		t.Helper()
		text := <-said
		if !strings.Contains(text, want) {
			t.Fatalf("said %q, want %q", text, want)
		}
		return text
	}

	next("Building")
	commands := strings.Split(next("Sluice is running"), "\n\n")[1]
	shell := exec.Command("sh", "-ec", commands)
	shell.Dir, shell.Env = c.Root, []string{"HOME=" + c.Dir}
	if out, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%s\n%v: %s", commands, err, out)
	}

	restartWith := func(setting string) {
		t.Helper()
		patch := `{"data": {"config.yaml": "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, ` + setting + `}"}}`
		if _, err := c.Kubectl(ctx, "-n", cluster.Namespace, "patch", "configmap", "sluice-config", "-p", patch); err != nil {
			t.Fatal(err)
		}
		// Unlike "rollout restart", this works twice in a second.
		if _, err := c.Kubectl(ctx, "-n", cluster.Namespace, "set", "env", "deployment/sluice", "SETTING="+setting); err != nil {
			t.Fatal(err)
		}
	}
	first := c.Operators()[0]
	restartWith("misspelt: true")
	next("misspelt")
	if err := first.Alive(); err != nil {
		t.Fatalf("after a bad configuration the operator %v", err)
	}
	restartWith("visibilityServer: {bindPort: 1}")
	next("has restarted")
	operators := c.Operators()
	if len(operators) != 1 || operators[0] == first {
		t.Fatalf("%d operators run, and the first has ended: %v", len(operators), first.Alive())
	}
	if log, err := os.ReadFile(operators[0].LogPath()); !strings.Contains(string(log), "visibilityServer") {
		t.Errorf("%s does not report the new setting: %v\n%s", filepath.Base(operators[0].LogPath()), err, log)
	}

	if _, err := c.Kubectl(ctx, "-n", cluster.Namespace, "delete", "deployment", "sluice"); err != nil {
		t.Fatal(err)
	}
	next("has stopped")
	if operators[0].Alive() == nil {
		t.Error("the operator outlives its Deployment")
	}
}
