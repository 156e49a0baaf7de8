package engine

import (
	"slices"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// A slice that has quota for fewer pods than it has room for keeps that room until the pods have gone, but only in the ledger Now.
// This file says which room lasts.

// slotsInOrder returns the index of the domain of each pod that b has room for, in the order in which the pods of w are kept. The
// room of pods that are missing or terminating comes last.
func slotsInOrder(b *placement.Booking, w *entry, g *workloadPods) []int32 {
	index, free := map[domainKey]int32{}, make([]int32, len(b.Domains))
	for i, d := range slices.Backward(b.Domains) {
		index[keyOfDomain(b, d)], free[i] = int32(i), d.Count
	}
	var staying []*live.Pod
	if g != nil {
		staying = live.Staying(g.pods.UnsortedList(), b.Owner.PodSet)
	}
	live.SortByIndex(staying, workload.ElasticityOf(w.obj).PodSets[b.Owner.PodSet].IndexLabel)
	var slots []int32
	for _, pod := range staying {
		if i, booked := index[keyOfPod(b, pod)]; booked && free[i] > 0 {
			free[i]--
			slots = append(slots, i)
		}
	}
	for i, count := range free {
		slots = append(slots, slices.Repeat([]int32{int32(i)}, int(min(count, mostPodsInDomain)))...)
	}
	return slots
}

// mostPodsInDomain bounds the work on an assignment that somebody has written by hand. It is the most pods that Kubernetes supports in a cluster.
const mostPodsInDomain = 150_000

// firstSlots returns the part of b that has that many of its slots.
func firstSlots(b *placement.Booking, slots []int32, count int32) *placement.Booking {
	counts := make([]int32, len(b.Domains))
	for _, i := range slots[:min(len(slots), int(count))] {
		counts[i]++
	}
	kept := *b
	kept.Domains = nil
	for i, d := range b.Domains {
		d.Count = counts[i]
		if d.Count > 0 {
			kept.Domains = append(kept.Domains, d)
		}
	}
	return &kept
}

// keptOrInUse returns the part of b that w keeps for so many pods, or that any of its pods is still in.
func keptOrInUse(b *placement.Booking, w *entry, g *workloadPods, kept int32) *placement.Booking {
	counts := map[domainKey]int32{}
	for _, d := range slices.Concat(firstSlots(b, slotsInOrder(b, w, g), kept).Domains, wherePodsAre(b, g).Domains) {
		counts[keyOfDomain(b, d)] = max(counts[keyOfDomain(b, d)], d.Count)
	}
	rest := *b
	rest.Domains = nil
	for _, d := range b.Domains {
		d.Count = counts[keyOfDomain(b, d)]
		if d.Count > 0 {
			rest.Domains = append(rest.Domains, d)
		}
	}
	return &rest
}

// inLedger returns the bookings that room has in a ledger.
func (room *nodeRoom) inLedger(ledger placement.Ledger) []*placement.Booking {
	if ledger == placement.Later && room.lasting != nil {
		return room.lasting
	}
	return room.bookings
}

// lastingOf is bookingOf for the ledger Later.
func (room *nodeRoom) lastingOf(podSet string) *placement.Booking {
	if room == nil {
		return nil
	}
	return (&nodeRoom{bookings: room.inLedger(placement.Later)}).bookingOf(podSet)
}

// keepOnly leaves each pod set of w, in the ledger Later, with room for only so many pods. It keeps in slots what it works out.
func (n *nodeLedger) keepOnly(w *entry, g *workloadPods, kept workload.Counts, slots map[string][]int32) {
	room := n.placed[w]
	if room == nil {
		return
	}
	lasting := slices.Clone(room.bookings)
	for i, b := range room.bookings {
		if podSet := b.Owner.PodSet; kept[podSet] < bookedPods(b) {
			if slots[podSet] == nil {
				slots[podSet] = slotsInOrder(b, w, g)
			}
			lasting[i] = firstSlots(b, slots[podSet], kept[podSet])
		}
	}
	if slices.EqualFunc(lasting, room.inLedger(placement.Later), sameDomains) {
		return
	}
	booked := room.booked
	n.book(room, booked[placement.Now], false)
	room.lasting = lasting
	n.book(room, booked[placement.Now], booked[placement.Later])
}

func sameDomains(a, b *placement.Booking) bool {
	return a == b || slices.EqualFunc(a.Domains, b.Domains, func(a, b workload.Domain) bool { return a.Count == b.Count && slices.Equal(a.Values, b.Values) })
}

// countPart is count for a part of a job.
func (n *nodeLedger) countPart(p *part, stays bool) {
	parts := p.of
	switch {
	case p == parts.core:
		n.count(parts.whole, stays)
	case p.offNodes == stays:
		p.offNodes = !stays
		if stays {
			parts.kept[p.podSet] += p.pods
		} else {
			parts.kept[p.podSet] -= p.pods
		}
		n.keepOnly(parts.whole, n.pods.of(parts.whole), parts.kept, parts.slots)
	}
}
