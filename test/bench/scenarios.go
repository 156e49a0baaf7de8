package main

import (
	"context"
	"slices"
	"strings"
)

// scenario is one load. Each has a file, which also declares its figures.
type scenario struct {
	name string
	run  func(context.Context, plan, subject) (figures, error)
	// limit says that it also runs with no operator.
	limit bool
	// sluiceOnly says that it uses what a peer does not have.
	sluiceOnly bool
}

var scenarios = []scenario{
	{name: "churn", run: churn, limit: true},
	{name: "backlog", run: backlog, limit: true},
	{name: "preempt", run: preempt, limit: true},
	{name: "pods", run: singlePods, limit: true},
	{name: "group", run: group, limit: true},
	{name: "gang", run: gang, limit: true},
	{name: "real", run: realChurn, limit: true},
	{name: "elastic", run: elastic, limit: true},
	{name: "devices", run: devices, limit: true},
	{name: "dispatch", run: dispatch, limit: true},
	{name: "queues", run: newQueues, limit: true},
	{name: "jobsets", run: jobSets, limit: true},
	{name: "why", run: why, sluiceOnly: true},
	{name: "commands", run: commands, sluiceOnly: true},
}

func scenarioNames() string {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return strings.Join(names, ",")
}

func findScenario(name string) (scenario, bool) {
	if i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name }); i >= 0 {
		return scenarios[i], true
	}
	return scenario{}, false
}
