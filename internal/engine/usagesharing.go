package engine

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

// UsageSharing configures admission fair sharing, which lets the LocalQueue that has used least go first.
type UsageSharing struct {
	HalfLife, Interval time.Duration
	// Weights make resources comparable. One that is not listed weighs 1 for each core, byte or piece.
	Weights map[corev1.ResourceName]float64
}

// gain is how much of the present usage enters the decaying average over that much time.
func (sharing *UsageSharing) gain(elapsed time.Duration) float64 {
	if sharing.HalfLife <= 0 || elapsed <= 0 {
		return 0
	}
	// Expm1 stays exact where a second is set against a half-life of a month.
	return -math.Expm1(-math.Ln2 * elapsed.Seconds() / sharing.HalfLife.Seconds())
}

// pastUsage is what a LocalQueue, or one user in it, has used. It is the one thing that a leader knows better than the stored objects.
type pastUsage struct {
	consumed  map[corev1.ResourceName]float64
	sampledAt time.Time
	// entering is reserved but not admitted. It counts as one sample, so that a burst takes turns.
	entering map[corev1.ResourceName]quota.Amount
	// score orders the LocalQueues of a ClusterQueue, or the users of a LocalQueue, the lowest first.
	score float64
}

// load reads the past usage of lq from its status. Like score, it accepts a nil UsageSharing.
func (sharing *UsageSharing) load(lq *localQueue) {
	if sharing == nil {
		return
	}
	lq.usage.consumed, lq.usage.sampledAt = map[corev1.ResourceName]float64{}, time.Time{}
	if lq.obj != nil && lq.obj.Status.FairSharing != nil && sharing.HalfLife > 0 {
		// An idle queue's samples are not stored, so its time says nothing.
		if stored := lq.obj.Status.FairSharing.AdmissionFairSharingStatus; stored != nil && !nothingIn(stored.ConsumedResources) {
			lq.usage.sampledAt = stored.LastUpdate.Time
			for name, quantity := range stored.ConsumedResources {
				if !quantity.IsZero() {
					lq.usage.consumed[name] = quantity.AsApproximateFloat64()
				}
			}
		}
	}
	sharing.score(lq)
}

func (sharing *UsageSharing) score(lq *localQueue) {
	u := &lq.usage
	if sharing == nil || lq.obj == nil {
		u.score = 0
		return
	}
	u.score = math.Inf(1)
	if weight := weightOf(lq.obj.Spec.FairSharing); weight > 0 {
		u.score = sharing.weigh(u) / (float64(weight) / float64(quota.WeightOf(nil)))
	}
}

// weigh adds up the resources of u.
func (sharing *UsageSharing) weigh(u *pastUsage) (total float64) {
	units := maps.Clone(u.consumed)
	for name, amount := range u.entering {
		units[name] += sharing.gain(sharing.Interval) * amount.Units(name)
	}
	for _, name := range slices.Sorted(maps.Keys(units)) {
		weight, listed := sharing.Weights[name]
		if !listed {
			weight = 1
		}
		total += weight * units[name]
	}
	return total
}

// change applies an edit to the past usage of the LocalQueue of w, and to that of its user there.
func (sharing *UsageSharing) change(w *entry, edit func(*pastUsage)) {
	edit(&w.local.usage)
	sharing.score(w.local)
	u := w.local.usageOf(workload.User(w.obj))
	edit(u)
	u.score = sharing.weigh(u)
	w.local.dropIfIdle(workload.User(w.obj))
}

// usageOf returns the past usage of a user, which it adds if need be. Jobs without a user take their turns together.
func (lq *localQueue) usageOf(user string) *pastUsage {
	if lq.users == nil {
		lq.users = map[string]*pastUsage{}
	}
	if lq.users[user] == nil {
		lq.users[user] = &pastUsage{consumed: map[corev1.ResourceName]float64{}}
	}
	return lq.users[user]
}

func (lq *localQueue) dropIfIdle(user string) {
	if u := lq.users[user]; len(u.consumed) == 0 && len(u.entering) == 0 {
		delete(lq.users, user)
	}
}

func (sharing *UsageSharing) countEntering(w *entry, enters bool) {
	sharing.change(w, func(u *pastUsage) {
		if u.entering == nil {
			u.entering = map[corev1.ResourceName]quota.Amount{}
		}
		for _, c := range w.charges {
			if name := c.key.Value().Resource; enters {
				u.entering[name] = u.entering[name].Plus(c.amount)
			} else {
				u.entering[name] = u.entering[name].Minus(c.amount)
			}
		}
		maps.DeleteFunc(u.entering, func(_ corev1.ResourceName, amount quota.Amount) bool { return amount == 0 })
	})
}

// sampleAdmission counts a Workload that was just admitted as one sample, so that even a run between two samples is paid for.
func (e *Engine) sampleAdmission(w *entry) {
	sharing := e.config.UsageSharing
	if sharing == nil || sharing.HalfLife <= 0 || !e.leading || w.local.obj == nil || !w.queue.spec.byUsage {
		return
	}
	sharing.change(w, func(u *pastUsage) {
		for _, c := range w.charges {
			if name := c.key.Value().Resource; c.amount > 0 {
				u.consumed[name] += sharing.gain(sharing.Interval) * c.amount.Units(name)
			}
		}
	})
	e.scoreChanged(w.local)
}

func (e *Engine) sampleUsage(now time.Time) {
	sharing := e.config.UsageSharing
	if sharing == nil || now.Before(e.time.nextSample) {
		return
	}
	e.time.nextSample = now.Add(sharing.Interval)
	for _, siblings := range e.forest.localQueues {
		for _, lq := range siblings {
			if lq.queue == nil {
				continue
			}
			if lq.usage.sampledAt.IsZero() {
				lq.usage.sampledAt = now
				e.changes.add(lq, nil)
			}
			if !now.Before(lq.usage.sampledAt.Add(sharing.Interval)) {
				e.sample(lq, now)
			}
			if due := lq.usage.sampledAt.Add(sharing.Interval); due.Before(e.time.nextSample) {
				e.time.nextSample = due
			}
		}
	}
}

// leastConsumed is the finest that a stored quantity can say.
const leastConsumed = 1e-9

func (e *Engine) sample(lq *localQueue, now time.Time) {
	sharing := e.config.UsageSharing
	gain := sharing.gain(now.Sub(lq.usage.sampledAt))
	admitted := map[*pastUsage]requests{}
	for w := range lq.withQuota {
		if !workload.Is(w.obj, workload.Admitted) {
			continue
		}
		for _, u := range []*pastUsage{&lq.usage, lq.usageOf(workload.User(w.obj))} {
			if admitted[u] == nil {
				admitted[u] = requests{}
			}
			for _, c := range w.charges {
				admitted[u][c.key.Value().Resource] = admitted[u][c.key.Value().Resource].Plus(c.amount)
			}
		}
	}
	for user, u := range lq.users {
		u.average(admitted[u], gain)
		u.score = sharing.weigh(u)
		lq.dropIfIdle(user)
	}
	lq.usage.average(admitted[&lq.usage], gain)
	lq.usage.sampledAt = now
	sharing.score(lq)
	e.scoreChanged(lq)
}

// average moves the decaying average towards what is admitted now.
func (u *pastUsage) average(admitted requests, gain float64) {
	for name := range u.consumed {
		u.consumed[name] *= 1 - gain
	}
	for name, amount := range admitted {
		u.consumed[name] += gain * amount.Units(name)
	}
	maps.DeleteFunc(u.consumed, func(name corev1.ResourceName, units float64) bool {
		return units == 0 || units < leastConsumed && admitted[name] == 0
	})
}

// consumedByUsers is a copy of what the users of one LocalQueue have consumed.
type consumedByUsers map[string]map[corev1.ResourceName]float64

// usersUsage copies the past usage of users, in the LocalQueues where it decides the order.
func (f *forest) usersUsage() map[types.NamespacedName]consumedByUsers {
	all := map[types.NamespacedName]consumedByUsers{}
	for _, q := range f.clusterQueues {
		if !q.spec.byUser {
			continue
		}
		for lq := range q.locals {
			all[lq.name] = consumedByUsers{}
			for user, u := range lq.users {
				all[lq.name][user] = maps.Clone(u.consumed)
			}
		}
	}
	return all
}

// recallUsers takes over the result of usersUsage.
func (e *Engine) recallUsers(all map[types.NamespacedName]consumedByUsers) {
	for name, users := range all {
		lq := e.forest.localQueues[name.Namespace][name.Name]
		if lq == nil || e.config.UsageSharing == nil {
			continue
		}
		for user, consumed := range users {
			u := lq.usageOf(user)
			u.consumed = maps.Clone(consumed)
			u.score = e.config.UsageSharing.weigh(u)
		}
		e.scoreChanged(lq)
	}
}

// usageStatus returns what the LocalQueue's status should say, which is what it does say if nothing changed.
func nothingIn(consumed corev1.ResourceList) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(consumed)), func(q resource.Quantity) bool { return !q.IsZero() })
}

func (lq *localQueue) usageStatus() *kueue.AdmissionFairSharingStatus {
	status := &kueue.AdmissionFairSharingStatus{ConsumedResources: corev1.ResourceList{}, LastUpdate: metav1.NewTime(lq.usage.sampledAt.Truncate(time.Second))}
	var stored kueue.AdmissionFairSharingStatus
	if sharing := lq.obj.Status.FairSharing; sharing != nil && sharing.AdmissionFairSharingStatus != nil {
		stored = *sharing.AdmissionFairSharingStatus
	}
	for name, units := range lq.usage.consumed {
		if quantity := stored.ConsumedResources[name]; quantity.AsApproximateFloat64() == units {
			status.ConsumedResources[name] = quantity
		} else {
			status.ConsumedResources[name] = resource.MustParse(strconv.FormatFloat(units, 'f', 9, 64))
		}
	}
	// As in Kueue, each resource of the ClusterQueue is listed.
	for _, r := range lq.queue.resources {
		if name := r.key.Value().Resource; lq.usage.consumed[name] == 0 {
			status.ConsumedResources[name] = resource.Quantity{}
		}
	}
	if nothingIn(status.ConsumedResources) && nothingIn(stored.ConsumedResources) && !stored.LastUpdate.IsZero() {
		status.LastUpdate = stored.LastUpdate
	}
	return orNil(status, !status.LastUpdate.IsZero())
}
