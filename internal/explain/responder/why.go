package responder

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/workload"
)

// maxNamed is how many of the jobs ahead, and how many of those that have the quota, an answer names.
const maxNamed = 5

// why explains one row. It names other jobs only in the namespaces that are readable.
func (r *report) why(at int, readable func(namespace string) bool) *api.Why {
	row := &r.rows[at]
	why := &api.Why{Basis: r.basis, Job: row.job()}
	if why.EstimatedStart == nil {
		why.Assumptions = nil
	}
	other := func(at int) api.Job { return asOther(r.rows[at].job(), readable) }
	if row.blocker != nil {
		why.Blocker = new(other(r.find(row.blocker.UID)))
	}
	if note := reclaimNote(row.Workload); note != "" {
		why.Notes = append(why.Notes, note)
	}
	if q := r.queues[row.ClusterQueue]; q != nil && row.dependsOnQuota() {
		why.Needs = r.needs(row, q)
		// Nobody who stands ahead or has quota is in the way of a job that waits for its budget.
		if row.Position > 0 && why.State != api.Never && !row.Cause.Is(cause.NodesDown) && !row.Cause.Is(cause.Budget) {
			why.Ahead.Count = row.Position - 1
			for i := range min(why.Ahead.Count, maxNamed) {
				why.Ahead.Items = append(why.Ahead.Items, other(at-why.Ahead.Count+i))
			}
			holders := r.holders(row)
			why.Holders.Count = len(holders)
			for _, holder := range holders[:min(len(holders), maxNamed)] {
				job := other(holder)
				why.Holders.Items = append(why.Holders.Items, job)
				if note := r.rows[holder].podNote(job, why.Namespace, r.basis.Time.Time); note != "" {
					why.Notes = append(why.Notes, note)
				}
			}
		}
	}
	if note := row.largerPodsNote(); note != "" {
		why.Notes = append(why.Notes, note)
	}
	why.UnknownStart, why.NextStep = r.outlook(row, why)
	return why
}

// asOther returns what the answer about one job may say of another.
func asOther(job api.Job, readable func(namespace string) bool) api.Job {
	job.Reason, job.Cause, job.Growth = "", "", nil
	if readable(job.Namespace) {
		return job
	}
	return api.Job{
		Hidden: true, ClusterQueue: job.ClusterQueue, Requests: job.Requests, State: job.State, Position: job.Position,
		End: job.End, EstimatedStart: job.EstimatedStart, RoughEstimate: job.RoughEstimate,
	}
}

// dependsOnQuota reports whether quota has a part in why a job waits. It has none for one that is held, or waits for another job.
func (r *row) dependsOnQuota() bool {
	return r.Admission == nil && (r.Position > 0 || r.Cause.Warning() && !r.Cause.Is(cause.BrokenDependency))
}

// needs compares each requested resource with the room in each flavor that has it.
func (r *report) needs(row *row, q *clusterQueue) (needs []api.Need) {
	asked := corev1.ResourceList{}
	maps.Copy(asked, api.TotalRequests(row.Requests))
	var pods int64
	for _, podSet := range row.Workload.Spec.PodSets {
		pods += int64(podSet.Count - workload.Reclaimable(row.Workload, podSet.Name))
	}
	if at := r.find(row.Predecessor); at >= 0 {
		pods -= workload.Granted(r.rows[at].Workload).Total()
	}
	if slices.ContainsFunc(q.rooms, func(room engine.Room) bool { return room.Resource == corev1.ResourcePods }) {
		asked[corev1.ResourcePods] = *resource.NewQuantity(pods, resource.DecimalSI)
	}
	maps.DeleteFunc(asked, func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.IsZero() })
	uncovered := maps.Clone(asked)
	for _, room := range q.rooms {
		if amount, wanted := asked[room.Resource]; wanted {
			delete(uncovered, room.Resource)
			left, most := r.capsOf(row, q, room.Resource)
			needs = append(needs, api.Need{
				Flavor: room.Flavor, Resource: room.Resource, Asked: amount, Unusable: string(row.Unusable[room.Flavor]),
				Free: min(room.Free, left).Quantity(room.Resource), Allowed: min(room.Ceiling, most).Quantity(room.Resource),
			})
		}
	}
	// If the job can start although the queue has no quota for these resources, the operator is configured to ignore them.
	if row.outcome == forecast.Never {
		for _, name := range slices.Sorted(maps.Keys(uncovered)) {
			needs = append(needs, api.Need{Resource: name, Asked: uncovered[name]})
		}
	}
	return needs
}

// capsOf returns what the caps of a QueuePolicy leave the job of a row of a resource, and what they allow in all.
func (r *report) capsOf(row *row, q *clusterQueue, name corev1.ResourceName) (left, most quota.Amount) {
	left, most = quota.Unlimited, quota.Unlimited
	apply := func(caps *sluice.LocalQueueCaps, shares func(*kueue.Workload) bool) {
		limit, capped := ptr.Deref(caps, sluice.LocalQueueCaps{}).MaxResources[name]
		if !capped {
			return
		}
		allowed, used := quota.AmountOf(name, limit), quota.Amount(0)
		for _, other := range r.rows[q.first : q.first+q.withQuota] {
			for _, charge := range other.Charged {
				if charge.Resource == name && shares(other.Workload) {
					used = used.Plus(charge.Amount)
				}
			}
		}
		left, most = min(left, allowed.Minus(used)), min(most, allowed)
	}
	if q.Policy == nil {
		return left, most
	}
	own := row.Workload
	apply(q.Policy.Spec.PerLocalQueue, func(wl *kueue.Workload) bool {
		return wl.Namespace == own.Namespace && wl.Spec.QueueName == own.Spec.QueueName
	})
	if user := workload.User(own); user != "" {
		apply((*sluice.LocalQueueCaps)(q.Policy.Spec.PerUser), func(wl *kueue.Workload) bool { return workload.User(wl) == user })
	}
	return left, most
}

// expectedEnd is a sort key: jobs that are stopping come first, and jobs without a known end last.
func (r *row) expectedEnd() int64 {
	switch {
	case workload.Leaving(r.Workload) || r.onlyTerminating():
		return 0
	case r.end.IsZero():
		return int64(quota.Unlimited)
	}
	return r.end.Unix()
}

// outlook returns why there is no estimate, if there is none, and what the user can do next.
func (r *report) outlook(row *row, why *api.Why) (unknownStart, nextStep string) {
	const setLimits = "the label " + workload.MaxExecTimeLabel
	q, local := r.queues[row.ClusterQueue], r.localOf(row.Workload)
	switch {
	case why.State == api.Running:
		return "", "Nothing: it has just been admitted"
	case row.Cause.Is(cause.NodesDown):
		return "Nobody knows when the nodes return", "Wait: it starts by itself once they are uncordoned and ready. Or ask for fewer pods"
	case why.State == api.Blocked && row.outcome == forecast.Starts:
		return "There is quota, but its admission cannot be stored", "Ask an administrator to lift what the cause names. It then starts by itself"
	case why.EstimatedStart != nil && row.Cause.Is(cause.Budget):
		return "", "Wait: it starts by itself, and sooner if running jobs end early. Or give it a time limit (" + setLimits + ") that fits what is left, or ask an administrator for more hours"
	case why.EstimatedStart != nil && row.Cause.EndsTooLate():
		return "", "Wait: it starts by itself. With a time limit (" + setLimits + ") that ends before the NodeReservation begins, it may start now"
	case why.EstimatedStart != nil && why.State == api.Waiting && q != nil && q.Policy != nil && q.Policy.Spec.Backfill && why.Position > 1:
		return "", "Wait: it starts by itself. With a shorter time limit (" + setLimits + ") it may fit a gap sooner"
	case why.EstimatedStart != nil:
		return "", "Wait: it starts by itself"
	case why.Blocker != nil:
		name := "a job in another namespace"
		if !why.Blocker.Hidden {
			name = why.Blocker.AddressFrom(why.Namespace)
		}
		if why.Blocker.State == api.Leftover {
			return "It starts after the pods that " + name + " has left running", "Have that job or its pods deleted. It then starts by itself"
		}
		return "It starts after " + name + ", which has no time limit",
			"Wait: it starts by itself. There is an estimate once the jobs before it have " + setLimits + ", or the queue a defaultRunTime"
	case row.overtaken:
		return "It is not forecast to start before the QuotaOverride that it needs ends", "Wait, since the jobs in its way may end early. Or ask for less, or ask an administrator to prolong the QuotaOverride"
	case row.Cause.Is(cause.Dependency):
		return "It is not known when the job that it waits for ends", "Wait, or ask: kubectl sluice why " + workload.VerdictOn(row.Workload).Unmet.String()
	case row.Cause.Is(cause.BrokenDependency):
		return "What it waits for does not happen by itself", "Do what the cause says"
	case row.Cause.Is(cause.FlavorOnHold):
		return "Its flavor is on hold", "Ask an administrator to release that ResourceFlavor, with kubectl sluice release"
	case row.outcome == forecast.Unknown:
		return "Pods that are not queued take the room that it needs on the nodes, and nobody knows when they end", "Wait: it starts by itself once they end or nodes are added"
	case row.Admission != nil && row.Cause.Reason() == workload.ReasonAwaitsNodes:
		return "The nodes that it waits for may still come", "Wait, or ask whoever provides the nodes. It keeps its quota meanwhile"
	case why.State == api.Never && tooLarge(why.Needs):
		return "It would not start even if nothing else ran", "Ask for no more than is allowed, use another queue, or ask an administrator for more quota"
	case why.State == api.Never || row.outcome == forecast.Never:
		return "It would not start even if nothing else ran", "Waiting does not help: change what the cause names, or ask an administrator to do so"
	case local != nil && workload.QueueStopped(local.Object.Spec.StopPolicy):
		return "Its queue is on hold", "Ask an administrator to run: kubectl sluice release localqueue/" + local.Object.Name
	case q != nil && workload.QueueStopped(q.Object.Spec.StopPolicy):
		return "Its queue is on hold", "Ask an administrator to run: kubectl sluice release clusterqueue/" + q.Object.Name
	case row.outcome == forecast.Blocked && row.Position > 1:
		return "It stands behind a job that never starts", "Have that job mended, held or deleted, or use another queue"
	case row.outcome == "" && row.Workload.DeletionTimestamp == nil:
		return fmt.Sprintf("The forecast stops after %s of computing, and had not got this far", longestForecast), "Wait, and ask again when it is nearer the front"
	case why.State == api.Starting:
		return "Only the controllers of its admission checks know when those pass", "Wait, or ask whoever runs those controllers"
	}
	return "It is kept out of the queue", "Change what the cause names, or ask an administrator to do so"
}

// tooLarge reports whether some resource is asked for beyond what every flavor that has it allows.
func tooLarge(needs []api.Need) bool {
	return slices.ContainsFunc(needs, func(a api.Need) bool {
		return a.Flavor != "" && !slices.ContainsFunc(needs, func(b api.Need) bool { return b.Resource == a.Resource && b.Asked.Cmp(b.Allowed) <= 0 })
	})
}
