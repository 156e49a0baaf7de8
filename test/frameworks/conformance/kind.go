// Package conformance is what must hold for every built-in kind of job while its own controller runs it. Each package
// beside this one starts some controllers, and calls Run and RunSamples for their kinds.
package conformance

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/test/integration/harness"
)

// Kind describes a kind of job to the suite.
type Kind struct {
	// Resource is as in "rayjobs.v1.ray.io".
	Resource string
	// Job is the file of a job that is called "job". The suite adds the queue label. POD(name) stands for the spec of a pod
	// with one container of that name, one CPU, 1Gi and a toleration. A comma and more fields may follow it.
	Job string
	// Needs has objects that the job refers to, and may use POD too.
	Needs string
	// Pods is how many pods the job runs.
	Pods int
	// Added names init containers that the controller adds by its own configuration. They are charged once the pods exist.
	Added []string
	// End makes what runs in the job's containers exit with a code. It is called until the job has ended, and is nil
	// for a kind that never does.
	End func(e Env, code int32)
	// Gated means that the kind has no suspend switch, so that its pods wait behind a gate.
	Gated bool
	// Once means that nothing makes the job's pods again after they were stopped.
	Once bool
	// Local means that the kind cannot be sent to a worker cluster.
	Local bool
}

// EndPods is the End of a kind whose controller goes by its pods alone.
func EndPods(e Env, code int32) { e.EndPods("", code) }

// Run runs the suite for a kind.
func Run(t *testing.T, fleet *harness.Fleet, kind Kind) {
	t.Parallel()
	local := func(name string, test func(Env)) {
		t.Run(name, func(t *testing.T) { test(Begin(t, fleet, kind)) })
	}
	local("WaitsStartsAndIsPreempted", waitsStartsAndIsPreempted)
	local("IsAppliedAgainHeldAndDeleted", isAppliedAgainHeldAndDeleted)
	if kind.End != nil {
		local("Succeeds", func(e Env) { ends(e, 0, "Succeeded") })
		local("Fails", func(e Env) { ends(e, 1, "Failed") })
	}
	if !kind.Local {
		t.Run("RunsOnAWorker", func(t *testing.T) { runsOnAWorker(fleet.Parallel(t), kind) })
	} else {
		t.Run("IsNotSentToAWorker", func(t *testing.T) { isNotSentToAWorker(fleet.Parallel(t), kind) })
	}
}

// Begin begins a test of a kind on the manager of a fleet. The test has no queue yet.
func Begin(t *testing.T, fleet *harness.Fleet, kind Kind) Env {
	t.Helper()
	return NewEnv(fleet.ManagerSuite().Parallel(t), kind)
}

// With returns the kind with some text of its job replaced, given as pairs of old and new.
func (k Kind) With(pairs ...string) Kind {
	k.Job = strings.NewReplacer(pairs...).Replace(k.Job)
	return k
}

// Elastic returns the kind with a job that is marked as elastic.
func (k Kind) Elastic() Kind {
	return k.With("metadata: {name: job}", `metadata: {name: job, annotations: {`+harness.ElasticKey+`: "true"}}`)
}
