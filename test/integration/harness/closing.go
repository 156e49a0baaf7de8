package harness

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/test/cluster"
)

// quiet is longer than the operator holds back a status write to coalesce it.
const quiet = 1500 * time.Millisecond

// Settle waits until the operator has stopped writing to this test's objects.
// Call it before counting writes, or before asserting that something did not happen.
func (e *Env) Settle() {
	e.T.Helper()
	e.settleAnd(func() error { return nil })
}

func (e *Env) settleAnd(check func() error) {
	e.T.Helper()
	time.Sleep(quiet)
	e.Eventually("the test's objects to come to rest in good order", func() error {
		return errors.Join(e.checkNotBusy(), checkSilence(e.allWrites(), time.Now()), check())
	})
}

// So many writes within that time make the operator busy. They are spelt out, since the checks share no code with it.
const (
	busyWrites = 240
	busyWindow = 3 * time.Second
)

// checkNotBusy looks at the writes for all tests, since a busy operator holds back for longer than quiet.
func (e *Env) checkNotBusy() error {
	writes, err := e.Cluster.Writes()
	if recent := writes.Like(cluster.Write{At: time.Now().Add(-quiet - busyWindow)}); len(recent) >= busyWrites {
		return fmt.Errorf("the operator is busy, with %d recent writes", len(recent))
	}
	return err
}

func checkSilence(writes cluster.Writes, now time.Time) error {
	if recent := writes.Like(cluster.Write{At: now.Add(-quiet)}); len(recent) > 0 {
		return fmt.Errorf("the operator keeps writing: %v", recent[:min(5, len(recent))])
	}
	return nil
}

// close runs the closing checks, and says how things stand if the test failed.
func (e *Env) close() {
	e.T.Helper()
	defer func() {
		if e.T.Failed() {
			e.logState()
		}
	}()
	if e.T.Failed() {
		return
	}
	e.settleAnd(func() error { return check(append(e.history.changes(), e.startedPods()...), e.owns) })
	if e.operator != nil && e.operator.Alive() != nil {
		e.T.Errorf("the operator %v", e.operator.Alive())
	}
}

func (e *Env) logState() {
	e.T.Helper()
	report := "namespace " + e.Namespace
	w, _ := replay(e.history.changes(), e.owns)
	for _, workload := range w.workloads {
		if e.owns(workload.Namespace, workload.Name) {
			report += fmt.Sprintf("\nWorkload %s: %s", workload.Name, describe(workload.Status.Conditions))
		}
	}
	writes := e.Writes()
	for _, w := range writes[max(0, len(writes)-20):] {
		report += fmt.Sprint("\n", w)
	}
	for _, operator := range e.Cluster.Operators() {
		report += "\nthe operator's log: " + operator.LogPath()
	}
	e.T.Log(report)
}
