package responder

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/explain/forecast"
)

// findJobsOfDownNodes marks the jobs that are too large only while some nodes are cordoned or not ready. It looks at the queues a second time,
// with those nodes back, but only if there are such jobs and such nodes.
func (r *report) findJobsOfDownNodes(ctx context.Context, input forecast.Input) {
	if !slices.ContainsFunc(r.rows, func(row row) bool { return row.Cause.Is(cause.TooLargeForNodes) }) {
		return
	}
	input.Objects = slices.Clone(input.Objects)
	anyDown := false
	for i, obj := range input.Objects {
		if node, isNode := obj.(*placement.Node); isNode && (node.Unschedulable || node.Ready != corev1.ConditionTrue) {
			input.Objects[i], anyDown = broughtBack(*node), true
		}
	}
	if !anyDown {
		return
	}
	input.Look = func(view engine.View) {
		for _, s := range view.Standings() {
			if at := r.find(s.Workload.UID); at >= 0 {
				r.rows[at].nodesDown = r.rows[at].Cause.Is(cause.TooLargeForNodes) && !s.Cause.Never()
			}
		}
	}
	forecast.Look(ctx, input)
}

// broughtBack returns a node as it would be once it is ready and uncordoned, when Kubernetes also removes its own taints for those states.
func broughtBack(node placement.Node) *placement.Node {
	node.Ready, node.Unschedulable = corev1.ConditionTrue, false
	node.Taints = slices.DeleteFunc(slices.Clone(node.Taints), func(taint corev1.Taint) bool {
		return slices.Contains([]string{corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}, taint.Key)
	})
	return &node
}
