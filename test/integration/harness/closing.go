package harness

import "fmt"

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
	settle(e.checkHistory, e)
	e.Must(e.checkAlive())
}

func (e *Env) checkAlive() error {
	if e.operator != nil && e.operator.Alive() != nil {
		return fmt.Errorf("the operator %w", e.operator.Alive())
	}
	return nil
}

func (e *Env) checkHistory() error {
	return check(append(e.history.changes(), e.startedPods()...), e.owns)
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
