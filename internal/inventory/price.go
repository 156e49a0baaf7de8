package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/sluice/sluice/internal/engine/device"
	"github.com/sluice/sluice/internal/engine/quota"
)

// supply is what some pools offer to one option.
type supply struct {
	// node is that of the pool, if it is about only one.
	node string
	// local means that not every node reaches all the matched devices.
	local bool
	// matched counts the devices that the option can be given, and eligible those of them that its mapping has a price and a selector for.
	matched, eligible int64
	// highest is the price of the most expensive of them, and setBy names that device.
	highest quota.Amount
	setBy   string
	problem string
}

// survey notes what a pool, which may be nil, offers to s. The price is kept unless that has changed.
func (s *spec) survey(id poolID, p *pool) {
	var supplies []supply
	if p != nil {
		for i := range s.options {
			supplies = append(supplies, p.supplyFor(&s.options[i]))
		}
	}
	if !slices.ContainsFunc(supplies, func(found supply) bool { return found.matched > 0 || found.problem != "" }) {
		supplies = nil
	}
	if slices.Equal(supplies, s.supplies[id]) {
		return
	}
	s.price, s.supplies[id] = nil, supplies
	if supplies == nil {
		delete(s.supplies, id)
	}
}

func (p *pool) supplyFor(o *option) supply {
	m := p.match(o.selection)
	if m.err != nil {
		return supply{problem: m.err.Error()}
	}
	found := supply{node: p.node, matched: int64(len(m.devices))}
	found.local = slices.ContainsFunc(m.devices, func(i int) bool { return !p.devices[i].onAllNodes() })
	if !o.metered() {
		found.eligible = found.matched
		return found
	}
	for _, i := range m.devices {
		amount, priced := o.mapping.amountOf(p.id.driver, p.devices[i].Device, o.capacity)
		if !priced {
			continue
		}
		// A source's selector does not bind kube-scheduler, so a device outside it still sets the price.
		if amount > found.highest {
			found.highest, found.setBy = amount, p.nameOf(i)
		}
		if slices.ContainsFunc(o.mapping.Sources, func(source Source) bool { return p.inSource(i, source) }) {
			found.eligible++
		}
	}
	return found
}

func (p *pool) inSource(index int, source Source) bool {
	if source.Driver != p.id.driver {
		return false
	}
	passes, _ := p.passes(index, cmp.Or(source.Selector, "true")) // A device that lacks an attribute is outside it.
	return passes
}

// total adds up the supplies of one option. It also returns the most devices that one node can reach.
func (s *spec) total(option int, pools []poolID) (sum supply, mostOnNode int64) {
	byNode := map[string]int64{}
	for _, id := range pools {
		found := s.supplies[id][option]
		sum.matched, sum.eligible, sum.problem = sum.matched+found.matched, sum.eligible+found.eligible, cmp.Or(sum.problem, found.problem)
		sum.local = sum.local || found.local
		if found.highest > sum.highest {
			sum.highest, sum.setBy = found.highest, found.setBy
		}
		byNode[found.node] += found.matched
		if found.node != "" {
			mostOnNode = max(mostOnNode, byNode[found.node])
		}
	}
	return sum, mostOnNode + byNode[""]
}

// priceOf charges each request, under each name, the most that any of its alternatives can cost.
func (inv *Inventory) priceOf(s *spec) *device.Price {
	if s.problem != "" {
		return &device.Price{Problem: s.problem, Unpriced: true}
	}
	price, pools := &device.Price{Amounts: device.Amounts{}}, slices.SortedFunc(maps.Keys(s.supplies), poolID.compare)
	for request := range s.ask.Devices.Requests {
		highest, lacks := device.Amounts{}, map[string]string{}
		var alternatives []string
		needsSupply := false
		for i, o := range s.options {
			if o.request != request {
				continue
			}
			found, mostOnNode := s.total(i, pools)
			price.Problem = cmp.Or(price.Problem, about(&o, cmp.Or(inv.config.problemWith(&o), found.problem)))
			price.NodeLocal, price.Unpriced = price.NodeLocal || found.local, price.Unpriced || inv.config.unmapped(&o)
			if inv.classes[o.class] == nil {
				price.Lack = cmp.Or(price.Lack, about(&o, fmt.Sprintf("DeviceClass %q does not exist", o.class)))
			}
			alternatives = append(alternatives, o.name)
			if lack := o.lackIn(found); lack != "" {
				lacks[o.name], needsSupply = about(&o, lack), needsSupply || o.mapping != nil && (o.all || o.metered())
			}
			if o.mapping == nil {
				continue
			}
			count, each := o.count, found.highest
			if o.all {
				count = min(mostOnNode, resourcev1.AllocationResultsMaxSize)
			}
			if !o.metered() {
				each, _ = o.mapping.amountOf("", nil, nil)
			} else if each > 0 {
				amount := each.Quantity(o.mapping.Name)
				price.SetBy = append(price.SetBy, fmt.Sprintf("request %q is charged %s of %s for each device, since it could be given %s", o.name, &amount, o.mapping.Name, found.setBy))
			}
			highest[o.mapping.Name] = max(highest[o.mapping.Name], each.Times(int32(min(count, math.MaxInt32))))
		}
		if len(alternatives) > 0 && len(lacks) == len(slices.Compact(alternatives)) {
			price.Lack = cmp.Or(price.Lack, lacks[alternatives[0]])
			if needsSupply {
				price.Problem = cmp.Or(price.Problem, price.Lack)
			}
		}
		for name, amount := range highest {
			price.Amounts[name] = price.Amounts[name].Plus(amount)
		}
	}
	return price
}

func about(o *option, problem string) string {
	if problem == "" {
		return ""
	}
	return fmt.Sprintf("in request %q, %s", o.name, problem)
}

func (c *Config) unmapped(o *option) bool {
	return o.mapping == nil && !o.admin && !slices.Contains(c.FreeClasses, o.class)
}

// problemWith says why an option has no price, whatever devices there are.
func (c *Config) problemWith(o *option) string {
	if c.unmapped(o) {
		return fmt.Sprintf("DeviceClass %q has no quota: add it to resources.deviceClassMappings or resources.freeDeviceClasses in the operator's configuration", o.class)
	}
	for _, expression := range o.split() {
		if err := CheckSelector(expression); err != nil {
			reason, _, _ := strings.Cut(err.Error(), "\n")
			return "a selector does not compile: " + reason
		}
	}
	return ""
}

// lackIn says what the whole cluster has too little of. A plain count of a class is not judged, so that it can bring nodes into
// being. The text has no number that would change as nodes come and go.
func (o *option) lackIn(found supply) string {
	needed := max(o.count, 1)
	if found.eligible >= needed || !o.metered() && !o.all && o.expressions == "" {
		return ""
	}
	lack := fmt.Sprintf("no device of DeviceClass %q matches", o.class)
	if needed > 1 {
		lack = fmt.Sprintf("fewer than %d devices of DeviceClass %q match", needed, o.class)
	}
	if o.metered() {
		lack += fmt.Sprintf(" and can be charged as %s by the sources of its mapping", o.mapping.Name)
	}
	return lack
}

// chargeOf returns what the devices of an allocation cost. One that has left its pool costs nothing, and its job's admission still counts.
func (inv *Inventory) chargeOf(s *spec, results []resourcev1.DeviceRequestAllocationResult) device.Amounts {
	charge := device.Amounts{}
	for _, result := range results {
		var d *resourcev1.Device
		if p := inv.pools[poolID{result.Driver, result.Pool}]; p != nil && p.indexOf(result.Device) >= 0 {
			d = p.devices[p.indexOf(result.Device)].Device
		}
		for _, o := range s.options {
			if o.name == result.Request && o.mapping != nil && (d != nil || !o.metered()) {
				amount, _ := o.mapping.amountOf(result.Driver, d, o.capacity)
				charge[o.mapping.Name] = charge[o.mapping.Name].Plus(amount)
			}
		}
	}
	return charge
}
