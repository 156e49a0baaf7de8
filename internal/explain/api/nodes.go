package api

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Nodes says what the nodes have, and what of it is taken. A node that is in several flavors counts in each.
type Nodes struct {
	Basis
	// Flavors, Racks and Items are the same amounts, summed by flavor, by rack and by node. They are sorted by flavor, rack and node.
	Flavors []NodeGroup `json:"flavors"`
	Racks   []NodeGroup `json:"racks,omitempty"`
	Items   []NodeGroup `json:"items,omitempty"`
	// Held is the quota of pods that do not run.
	Held []HeldQuota `json:"held,omitempty"`
}

// NodeGroup is the nodes of a flavor, those of one of its racks, or one node.
type NodeGroup struct {
	// Flavor is absent for the nodes that are in none.
	Flavor string `json:"flavor,omitempty"`
	// Rack has the values of the Topology's levels above the host, joined by slashes. It is absent without a Topology.
	Rack  string `json:"rack,omitempty"`
	Node  string `json:"node,omitempty"`
	Nodes int    `json:"nodes"`
	// Unavailable says why a node takes no job of the flavor, and Reservation names the NodeReservation that has it now.
	Unavailable string `json:"unavailable,omitempty"`
	Reservation string `json:"reservation,omitempty"`
	Resources   []Room `json:"resources,omitempty"`
}

// Room is one resource of some nodes. What is not used is unavailable, or else reserved, or else free.
type Room struct {
	Resource corev1.ResourceName `json:"resource"`
	// Device is false for cpu and memory.
	Device bool              `json:"device,omitempty"`
	Total  resource.Quantity `json:"total"`
	Free   resource.Quantity `json:"free"`
	// Used includes the room that is booked on a node for pods which are yet to come.
	Used        resource.Quantity `json:"used"`
	Reserved    resource.Quantity `json:"reserved"`
	Unavailable resource.Quantity `json:"unavailable"`
}

// HeldQuota is what one job has in one flavor for pods that do not run.
type HeldQuota struct {
	Object    `json:"job"`
	Flavor    string              `json:"flavor"`
	Resources corev1.ResourceList `json:"resources"`
}

// IsDevice reports whether a resource is one such as nvidia.com/gpu, which tables show first. CPU, memory and storage have no domain.
func IsDevice(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }
