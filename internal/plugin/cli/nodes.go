package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/spelling"
)

// The values of --by.
const (
	byFlavor = "flavor"
	byRack   = "rack"
	byNode   = "node"
)

// mostHeld is how many rows of held quota are printed without -o wide.
const mostHeld = 10

// nodesView is the flags of the command nodes.
type nodesView struct {
	by, flavor, resource string
	output               format
	layout               layout
}

// table returns the layout of a table in which the columns with these titles give way, unless -o wide asks for whole names.
func (v nodesView) table(shortened ...string) layout {
	if v.output != formatWide {
		v.layout.shortened = shortened
	}
	return v.layout
}

func (s *session) nodesCommand() *cobra.Command {
	var view nodesView
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "Show free, used, reserved and unavailable devices by flavor, rack or node",
		Long: `Show free, used, reserved and unavailable devices by flavor, rack or node, and quota that is held for pods which are not ready.
Nodes without devices show their CPUs. -o wide adds CPUs and memory for all, and the nodes that are in no flavor.

  USED         Requested by a pod, queued or not, allocated to a claim, or booked on the nodes for an admitted job.
  UNAVAILABLE  Not used, but no job can get it. The node is cordoned, not ready, has a taint that its flavor does not know, or
               has no CPU, memory or room for a pod left. Or its flavor is on hold or in no ClusterQueue. --by node says which.
  RESERVED     Neither, but kept by a NodeReservation that is open now.
  FREE         The rest. A job needs quota for it too, and must not delay a job for which preemption or backfill keeps it.

A rack is a domain of the Topology's last level above the host. A node that is in several flavors counts in each.
DRA devices have the names and units in which they are charged. Of partitions that overlap, only as many count as can be
had at once. Devices that several nodes can use are left out.

With the role sluice-batch-admin it reads all nodes and pods. Other users are shown the flavors and racks of their namespace's
queues, but no single nodes. If none of those flavors has a Topology, they are shown their free quota instead.`,
		Example: "  kubectl sluice nodes\n  kubectl sluice nodes --by rack\n  kubectl sluice nodes --by node --flavor h100",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.nodes(cmd.Context(), view) },
	}
	cmd.Flags().StringVar(&view.by, "by", byFlavor, "What a row stands for: flavor, rack or node")
	cmd.Flags().StringVar(&view.flavor, "flavor", "", "Show only this ResourceFlavor")
	cmd.Flags().StringVar(&view.resource, "resource", "", "The one resource to show in the table, such as cpu or nvidia.com/gpu")
	complete(cmd, "by", cobra.FixedCompletions([]string{byFlavor, byRack, byNode}, cobra.ShellCompDirectiveNoFileComp))
	complete(cmd, "flavor", s.completeNames("resourceflavors.kueue.x-k8s.io"))
	view.layout.addFlag(cmd)
	view.output.addFlag(cmd)
	return cmd
}

func (s *session) nodes(ctx context.Context, view nodesView) error {
	if !slices.Contains([]string{byFlavor, byRack, byNode}, view.by) {
		return fmt.Errorf("--by is %q, but must be flavor, rack or node", view.by)
	}
	cluster, namespace, err := s.open()
	if err != nil {
		return err
	}
	nodes, err := cluster.Nodes(ctx)
	if apierrors.IsForbidden(err) {
		if view.by == byNode {
			return fmt.Errorf("listing single nodes takes the role sluice-batch-admin in the whole cluster: %w", err)
		}
		if nodes, err = cluster.Racks(ctx, namespace); err == nil && len(nodes.Flavors) == 0 {
			return s.freeQuota(ctx, cluster, namespace, view)
		}
	}
	if err != nil {
		return err
	}
	if err := view.narrow(nodes); err != nil {
		return err
	}
	if view.output.structured() {
		return view.output.print(s.Out, "NodeList", nodes)
	}
	if err := s.printRooms(nodes, view); err != nil {
		return err
	}
	return s.printHeld(nodes.Held, view)
}

// narrow leaves only the chosen flavor, and refuses a flavor or resource that the answer does not have.
func (v nodesView) narrow(nodes *api.Nodes) error {
	flavors, resources := sets.New[string](), sets.New[string]()
	for _, group := range nodes.Flavors {
		flavors.Insert(group.Flavor)
		for _, room := range group.Resources {
			resources.Insert(string(room.Resource))
		}
	}
	switch {
	case v.resource != "" && !resources.Has(v.resource):
		return fmt.Errorf("no node has the resource %q%s", v.resource, spelling.Hint(v.resource, sets.List(resources)))
	case v.flavor == "":
		return nil
	case !flavors.Has(v.flavor):
		return fmt.Errorf("there is no ResourceFlavor %q among those that you are shown%s", v.flavor, spelling.Hint(v.flavor, sets.List(flavors)))
	}
	for _, groups := range []*[]api.NodeGroup{&nodes.Flavors, &nodes.Racks, &nodes.Items} {
		*groups = slices.DeleteFunc(*groups, func(g api.NodeGroup) bool { return g.Flavor != v.flavor })
	}
	nodes.Held = slices.DeleteFunc(nodes.Held, func(h api.HeldQuota) bool { return h.Flavor != v.flavor })
	return nil
}

// shows reports whether a resource of a group gets a row.
func (v nodesView) shows(room api.Room, group api.NodeGroup) bool {
	if v.resource != "" {
		return string(room.Resource) == v.resource
	}
	return v.output == formatWide || room.Device ||
		room.Resource == corev1.ResourceCPU && !slices.ContainsFunc(group.Resources, func(r api.Room) bool { return r.Device })
}

func (s *session) printRooms(nodes *api.Nodes, view nodesView) error {
	type row struct {
		group api.NodeGroup
		api.Room
	}
	var rows []row
	inNoFlavor := 0
	for _, group := range map[string][]api.NodeGroup{byFlavor: nodes.Flavors, byRack: nodes.Racks, byNode: nodes.Items}[view.by] {
		if group.Flavor == "" && view.output != formatWide {
			inNoFlavor += group.Nodes
			continue
		}
		if len(group.Resources) == 0 && view.resource == "" {
			rows = append(rows, row{group: group})
		}
		for _, room := range group.Resources {
			if view.shows(room, group) {
				rows = append(rows, row{group, room})
			}
		}
	}
	if inNoFlavor > 0 {
		defer fmt.Fprintf(s.ErrOut, "Nodes in no flavor: %d, which -o wide shows.\n", inNoFlavor)
	}
	if len(rows) == 0 {
		fmt.Fprintln(s.ErrOut, "No nodes found.")
		return nil
	}
	amount := func(title string, of func(row) resource.Quantity) column[row] {
		return column[row]{title: title, shown: true, cell: func(r row) string { return inUnitOf(r.Resource, of(r), r.Total) }}
	}
	return printTableAs(s.Out, view.table("FLAVOR", "RACK", "NODE", "RESOURCE"), rows, []column[row]{
		{title: "FLAVOR", shown: true, cell: func(r row) string { return r.group.Flavor }},
		{title: "RACK", shown: view.by == byRack || view.by == byNode && view.output == formatWide, cell: func(r row) string { return r.group.Rack }},
		{title: "NODE", shown: view.by == byNode, cell: func(r row) string { return r.group.Node }},
		{title: "NODES", shown: view.by != byNode, cell: func(r row) string { return strconv.Itoa(r.group.Nodes) }},
		{title: "RESOURCE", shown: true, cell: func(r row) string { return string(r.Resource) }},
		amount("TOTAL", func(r row) resource.Quantity { return r.Total }),
		amount("FREE", func(r row) resource.Quantity { return r.Free }),
		amount("USED", func(r row) resource.Quantity { return r.Used }),
		amount("RESERVED", func(r row) resource.Quantity { return r.Reserved }),
		amount("UNAVAILABLE", func(r row) resource.Quantity { return r.Unavailable }),
		{title: "REASON", shown: view.by == byNode, cell: func(r row) string {
			if r.group.Unavailable == "" && r.group.Reservation != "" {
				return "reserved: " + r.group.Reservation
			}
			return r.group.Unavailable
		}},
	})
}

func (s *session) printHeld(held []api.HeldQuota, view nodesView) error {
	// A program that reads rows without titles could not tell a second table from the first.
	if len(held) == 0 || view.layout.noHeaders {
		return nil
	}
	if view.output != formatWide && len(held) > mostHeld {
		defer fmt.Fprintf(s.ErrOut, "%d more are not listed; -o wide has all.\n", len(held)-mostHeld)
		held = held[:mostHeld]
	}
	fmt.Fprintln(s.Out, "\nQuota that is held without running pods:")
	return printTableAs(s.Out, view.table("FLAVOR", "NAMESPACE", "JOB", "HELD"), held, []column[api.HeldQuota]{
		{title: "FLAVOR", shown: true, cell: func(h api.HeldQuota) string { return h.Flavor }},
		{title: "NAMESPACE", shown: true, cell: func(h api.HeldQuota) string { return h.Namespace }},
		{title: "JOB", shown: true, cell: api.HeldQuota.Address},
		{title: "HELD", shown: true, cell: func(h api.HeldQuota) string { return amounts(h.Resources) }},
	})
}

// freeQuota is for a user whose nodes the operator does not count. It prints what the queues of the namespace could be given now.
func (s *session) freeQuota(ctx context.Context, cluster *client.Client, namespace string, view nodesView) error {
	const uncounted = "takes the role sluice-batch-admin, since no flavor of your queues has a Topology"
	if view.by != byFlavor || view.output.structured() {
		return errors.New("counting nodes " + uncounted)
	}
	queues, err := cluster.Queues(ctx, client.Scope{Namespace: namespace})
	if err != nil {
		return err
	}
	s.warnIfPartial(queues.Basis)
	type row struct {
		queue string
		api.Quota
	}
	var rows []row
	for _, queue := range queues.Items {
		for _, quota := range queue.Quotas {
			chosen := (view.flavor == "" || quota.Flavor == view.flavor) && (view.resource == "" || string(quota.Resource) == view.resource)
			if chosen && queue.Kind == api.ClusterQueue && quota.Free != nil && quota.Allowed != nil {
				rows = append(rows, row{queue.Name, quota})
			}
		}
	}
	fmt.Fprintln(s.ErrOut, "Warning: Counting nodes "+uncounted+". This is their quota, which nodes may not cover.")
	if len(rows) == 0 {
		fmt.Fprintf(s.ErrOut, "No quota found in namespace %s.\n", namespace)
		return nil
	}
	return printTableAs(s.Out, view.table("FLAVOR", "CLUSTERQUEUE", "RESOURCE"), rows, []column[row]{
		{title: "FLAVOR", shown: true, cell: func(r row) string { return r.Flavor }},
		{title: "CLUSTERQUEUE", shown: true, cell: func(r row) string { return r.queue }},
		{title: "RESOURCE", shown: true, cell: func(r row) string { return string(r.Resource) }},
		{title: "ALLOWED", shown: true, cell: func(r row) string { return inUnitOf(r.Resource, *r.Allowed, *r.Allowed) }},
		{title: "FREE", shown: true, cell: func(r row) string { return inUnitOf(r.Resource, *r.Free, *r.Allowed) }},
		{title: "USED", shown: true, cell: func(r row) string { return inUnitOf(r.Resource, r.Used, *r.Allowed) }},
	})
}
