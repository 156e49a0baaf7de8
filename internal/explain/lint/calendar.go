package lint

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cause"
)

func (c Cluster) inWindow(found *findings, window sluice.Window) {
	if !window.Until.After(c.Now) {
		found.add(WindowOver, "spec.until is %s, which has passed, so it has no effect", window.Until.UTC().Format(time.RFC3339))
	}
}

func (c Cluster) inOverride(found *findings, override *sluice.QuotaOverride) {
	c.inWindow(found, override.Spec.Window)
	queues := map[string]*kueue.ClusterQueue{}
	for _, quota := range override.Spec.Quotas {
		if _, seen := queues[quota.ClusterQueue]; !seen {
			queues[quota.ClusterQueue] = mustExist(c, found, c.ClusterQueues, "ClusterQueue", quota.ClusterQueue)
		}
		cq := queues[quota.ClusterQueue]
		if cq == nil {
			continue
		}
		group := groupOf(cq, quota.Resource)
		if group == nil || !slices.ContainsFunc(group.Flavors, func(f kueue.FlavorQuotas) bool { return f.Name == quota.Flavor }) {
			found.add(UncoveredResources, "ClusterQueue %q lists no %.100s in flavor %q, so that quota has no effect: list it there, with a nominalQuota of 0 if need be",
				cq.Name, quota.Resource, quota.Flavor)
		}
		found.inMillibytes("the quota", quota.Resource, quota.NominalQuota)
	}
}

func (c Cluster) inReservation(found *findings, reservation *sluice.NodeReservation) {
	c.inWindow(found, reservation.Spec.Window)
	for _, queue := range reservation.Spec.LocalQueues {
		namespace, name, _ := strings.Cut(queue, "/")
		if _, err := c.LocalQueues.LocalQueues(namespace).Get(name); err != nil && (c.Stored == nil || !c.Stored("LocalQueue", queue)) {
			found.add(MissingObject, "LocalQueue %q does not exist in namespace %q", name, namespace)
		}
	}
	selector, err := metav1.LabelSelectorAsSelector(&reservation.Spec.NodeSelector)
	if err != nil {
		return // The CRD refuses it.
	}
	var open []string
	for _, flavor := range all(c.Flavors) {
		if flavor.Spec.TopologyName == "" && engine.ReachOf(selector, flavor) == engine.SomeNodes {
			open = append(open, fmt.Sprintf("%q", flavor.Name))
		}
	}
	slices.Sort(open)
	if len(open) > 0 {
		found.add(NodesNotKept, "jobs in flavor %s are neither kept off these nodes nor stopped, since without a topologyName Sluice does not choose their nodes: "+
			"select a whole flavor by its nodeLabels, give it a Topology, or drain the nodes", cause.List(open, ", "))
	}
}
