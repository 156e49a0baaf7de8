package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// charge is an amount of one flavor's resource, and the account of a ClusterQueue that it goes to.
type charge struct {
	key     accountKey
	account *quota.Account
	amount  quota.Amount
	// terminating is the part of amount that a running Workload gives back as soon as its deleted pods have gone.
	terminating quota.Amount
}

// amountIn leaves terminating pods out of the ledger Later, so that nobody is evicted for quota that is about to be free.
func (c charge) amountIn(ledger quota.Ledger) quota.Amount {
	if ledger == quota.Later {
		return c.amount - c.terminating
	}
	return c.amount
}

// charges have each key at most once.
type charges []charge

// with adds c, in place.
func (cs charges) with(c charge) charges {
	for i := range cs {
		if cs[i].key == c.key {
			cs[i].amount = cs[i].amount.Plus(c.amount)
			return cs
		}
	}
	return append(cs, c)
}

func (cs charges) amountOf(key accountKey) quota.Amount {
	for _, c := range cs {
		if c.key == key {
			return c.amount
		}
	}
	return 0
}

// covers reports whether cs has at least as much of everything as other.
func (cs charges) covers(other charges) bool {
	return !slices.ContainsFunc(other, func(c charge) bool { return c.amount > cs.amountOf(c.key) })
}

// equals compares the amounts, and the parts of them that are terminating.
func (cs charges) equals(other charges) bool {
	return cs.covers(other) && other.covers(cs) && slices.EqualFunc(cs, other, func(a, b charge) bool { return a.terminating == b.terminating })
}

// total returns the charges for a resource, over all flavors.
func (cs charges) total(name corev1.ResourceName) (total quota.Amount) {
	for _, c := range cs {
		if c.key.Value().Resource == name {
			total = total.Plus(c.amount)
		}
	}
	return total
}

func (cs charges) lessTerminating() charges {
	less := slices.Clone(cs)
	for i, c := range cs {
		less[i].amount, less[i].terminating = c.amountIn(quota.Later), 0
	}
	return less
}

// overlaps reports whether both use some of the same resource.
func (cs charges) overlaps(other charges) bool {
	return slices.ContainsFunc(other, func(c charge) bool { return c.amount > 0 && cs.amountOf(c.key) > 0 })
}

func (cs charges) charge(ledger quota.Ledger) {
	for _, c := range cs {
		c.account.Charge(ledger, c.amountIn(ledger))
	}
}

func (cs charges) refund(ledger quota.Ledger) {
	for _, c := range cs {
		c.account.Refund(ledger, c.amountIn(ledger))
	}
}

func (cs charges) fit(ledger quota.Ledger) bool {
	return !slices.ContainsFunc(cs, func(c charge) bool { return !c.account.Fits(ledger, c.amount) })
}

// freeAtOnce is the room that there is today, and that is not promised to a preemptor.
func freeAtOnce(a *quota.Account) quota.Amount {
	// What the head of a StrictFIFO queue keeps, it keeps from borrowers only.
	own := a.Quota().Minus(a.Used(quota.Reserved))
	return min(a.Free(quota.Later), max(a.Free(quota.Now), min(a.Free(quota.Reserved), own)))
}

func (c charge) fitsAtOnce() bool {
	return c.amount < quota.Unlimited && c.amount <= freeAtOnce(c.account)
}

func (c charge) fitsIgnoringStrictHeads() bool {
	return c.account.Fits(quota.Reserved, c.amount) && c.account.Fits(quota.Later, c.amount)
}

// possible reports whether c would fit if nothing else ran.
func (c charge) possible() bool { return c.amount < quota.Unlimited && c.amount <= c.account.Ceiling() }

func (cs charges) fitAtOnce() bool {
	return !slices.ContainsFunc(cs, func(c charge) bool { return !c.fitsAtOnce() })
}

// short returns the charges that do not fit.
func (cs charges) short(ledger quota.Ledger) charges {
	return slices.DeleteFunc(slices.Clone(cs), func(c charge) bool { return c.account.Fits(ledger, c.amount) })
}

// level returns how far up the tree the charges would borrow.
func (cs charges) level() int {
	level := 0
	for _, c := range cs {
		level = max(level, c.account.Level(quota.Later, c.amount))
	}
	return level
}

// chargesOf returns what an admission costs, less the reclaimable pods if those count. Their accounts are not set yet.
func chargesOf(wl *kueue.Workload, admission *kueue.Admission, lessReclaimable bool) charges {
	var cs charges
	for _, assigned := range admission.PodSetAssignments {
		admitted, charged := podCounts(wl, assigned, lessReclaimable)
		cs = cs.withPodSet(wl, assigned, admitted, charged)
	}
	return cs.sorted()
}

// withPodSet adds, in place, what some of the admitted pods of a pod set cost.
func (cs charges) withPodSet(wl *kueue.Workload, assigned kueue.PodSetAssignment, admitted, charged int32) charges {
	// An admission does not say which part of it is for a shared claim, which the remaining pods still need whole.
	shares := charged < admitted && slices.ContainsFunc(wl.Spec.PodSets, func(podSet kueue.PodSet) bool {
		return podSet.Name == assigned.Name && workload.SharesClaim(podSet.Template.Raw)
	})
	for name, flavor := range assigned.Flavors {
		amount := quota.AmountOf(name, assigned.ResourceUsage[name])
		if charged < admitted && (!shares || name == corev1.ResourceCPU || name == corev1.ResourcePods || quota.CountsBytes(name)) {
			amount = (amount / quota.Amount(admitted)).Times(charged)
		}
		cs = cs.with(charge{key: keyOf(flavor, name), amount: amount})
	}
	return cs
}

// sorted sorts in place.
func (cs charges) sorted() charges {
	slices.SortFunc(cs, func(a, b charge) int { return a.key.Value().compare(b.key.Value()) })
	return cs
}

// podCounts returns how many pods of a pod set were admitted, and for how many the Workload is still charged. Unless lessReclaimable, that
// includes the pods that it has given back, which an elastic job does by lowering its count.
func podCounts(wl *kueue.Workload, assigned kueue.PodSetAssignment, lessReclaimable bool) (admitted, charged int32) {
	admitted, charged = workload.PodCounts(wl, assigned)
	switch {
	case lessReclaimable:
	case workload.Elastic(wl):
		charged = admitted
	default:
		for _, podSet := range wl.Spec.PodSets {
			if podSet.Name == assigned.Name {
				charged = min(admitted, podSet.Count)
			}
		}
	}
	return admitted, charged
}

func (a FlavorResource) compare(b FlavorResource) int {
	return cmp.Or(cmp.Compare(a.Flavor, b.Flavor), cmp.Compare(a.Resource, b.Resource))
}
