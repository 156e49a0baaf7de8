package placement

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/quota"
)

// Devices do not add up like other resources: which pods fit depends on attributes, counters and the order of allocation. So a pod's
// whole demand for them is booked as one unit of a resource of its own, and the node's device.Room says how many more such pods fit
// beside those that are booked. A started pod that has its devices takes just those, whatever was booked for it.

// mostDeviceColumns bounds what each change of a node costs, since users can make any number of demands.
const mostDeviceColumns = 32

// SetDevices stores the devices of a node, or forgets them if room is nil.
func (c *Cluster) SetDevices(nodeName string, room device.Room) {
	c.devices[nodeName] = room
	if room == nil {
		delete(c.devices, nodeName)
	}
	hosts := []*host{c.hosts[nodeName]}
	if nodeName == "" {
		hosts = c.byID
	}
	for _, h := range hosts {
		if h != nil && h.node != nil && c.attachDevices(h, h.node.Name) {
			c.markChanged(h)
		}
	}
}

// hostDevices is the devices of one node, and the started pods on it that may have some.
type hostDevices struct {
	// room is nil if the node can use no device.
	room  device.Room
	users map[types.NamespacedName]deviceUser
	// booked is the Cluster's.
	booked *deviceBookings
}

// deviceUser is a started pod. It keeps its devices in the ledgers that have the booking which covers it, and in all if none does.
type deviceUser struct{ booking *Booking }

func (c *Cluster) devicesOn(h *host) *hostDevices {
	if h.devices == nil {
		h.devices = &hostDevices{users: map[types.NamespacedName]deviceUser{}, booked: c.booked}
	}
	return h.devices
}

// attachDevices gives a host the devices of the node of that name, and reports whether it had others.
func (c *Cluster) attachDevices(h *host, nodeName string) bool {
	room := cmp.Or(c.devices[nodeName], c.devices[""])
	if h.devices == nil && room == nil || h.devices != nil && h.devices.room == room {
		return false
	}
	c.devicesOn(h).room = room
	return true
}

func (c *Cluster) countDeviceUser(h *host, name types.NamespacedName, user deviceUser, adding bool) {
	if adding {
		c.devicesOn(h).users[name] = user
	} else {
		delete(h.devices.users, name)
	}
}

// startedIn returns the pods that keep their devices in a ledger.
func (d *hostDevices) startedIn(ledger Ledger) (started []device.Started) {
	for name, user := range d.users {
		pod := device.Started{Name: name}
		if user.booking != nil {
			if !d.booked.has(user.booking, ledger) {
				continue
			}
			if demand := user.booking.Pods.need.demand(); demand != nil {
				pod.BookedAs = demand.Name
			}
		}
		started = append(started, pod)
	}
	return started
}

func (c *Cluster) limitDeviceColumns() {
	ofDevices := func(col *column) bool { return col.of.demand != nil }
	count := 0
	for _, col := range c.columns {
		if ofDevices(col) {
			count++
		}
	}
	if count >= mostDeviceColumns {
		c.columns = slices.DeleteFunc(c.columns, ofDevices)
	}
}

// available is free for any kind of amount.
func (h *host) available(a amount, ledger Ledger) quota.Amount {
	switch {
	case a.demand != nil:
		return quota.Amount(h.deviceSlots(a.demand, ledger))
	case a.backed && h.node != nil && !h.advertises(a.name):
		return quota.Unlimited
	}
	return h.free(a.name, ledger)
}

func (h *host) advertises(name corev1.ResourceName) bool { return h.node.allocatable.of(name) > 0 }

// deviceSlots returns how many more pods with a demand fit, beside those in a ledger and the others.
func (h *host) deviceSlots(demand *device.Demand, ledger Ledger, others ...device.Booked) int {
	switch {
	case h.node == nil:
		return 0
	case !slices.ContainsFunc(demand.Asks, func(ask device.Ask) bool { return ask.InsteadOf == "" || !h.advertises(ask.InsteadOf) }):
		return int(maxSlots)
	case h.devices == nil || h.devices.room == nil:
		return 0
	case ledger == AtOnce:
		return min(h.deviceSlots(demand, Now, others...), h.deviceSlots(demand, Later, others...))
	}
	host := device.Host{Name: h.node.Name, Labels: h.node.Labels, Advertises: h.advertises, Booked: slices.Clip(others), Bare: ledger == Bare}
	if !host.Bare {
		if h.devices.booked.settlesElsewhere(demand, ledger, h.node.Hostname()) {
			return 0
		}
		host.Started = h.devices.startedIn(ledger)
		for _, u := range [...]usage{h.hostnameUsage.used[ledger], h.pooled[ledger]} {
			for _, x := range u {
				if x.demand != nil {
					host.Booked = append(host.Booked, device.Booked{Demand: x.demand, Pods: int(min(x.sum.Amount(), maxSlots))})
				}
			}
		}
	}
	return h.devices.room.Slots(host, demand)
}

// withDemand returns what a pod takes if it needs those devices too. The demand may be nil.
func (as amounts) withDemand(demand *device.Demand) amounts {
	if demand == nil {
		return as
	}
	with := append(slices.Clone(as), amount{name: demand.Name, value: 1, demand: demand})
	for i, a := range with {
		with[i].backed = slices.ContainsFunc(demand.Asks, func(ask device.Ask) bool { return ask.InsteadOf == a.name })
	}
	return with.normalized()
}

func (as amounts) demand() *device.Demand {
	for _, a := range as {
		if a.demand != nil {
			return a.demand
		}
	}
	return nil
}

// AddDevices is for new Pods. Their demand may be nil, and they must go to nodes that pass every selector of reach.
func (p *Pods) AddDevices(demand *device.Demand, reach []*corev1.NodeSelector) {
	p.need = p.need.withDemand(demand)
	for _, selector := range reach {
		encoded, _ := json.Marshal(selector) // It was decoded.
		p.reach, p.filter, p.byName = append(p.reach, nodeaffinity.NewLazyErrorNodeSelector(selector)), p.filter+string(encoded), true
	}
}

func (p *Pods) reachesClaims(n *Node) bool {
	return !slices.ContainsFunc(p.reach, func(selector *nodeaffinity.LazyErrorNodeSelector) bool {
		matches, _ := selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}})
		return !matches
	})
}
