package workloads

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// facts are all that a step reads besides the Workload. An object that does not exist is nil.
type facts struct {
	localQueue *kueue.LocalQueue
	// clusterQueue is the one in which the Workload holds quota, or else the one behind its LocalQueue.
	clusterQueue *kueue.ClusterQueue
	class        *kueue.WorkloadPriorityClass
	// podsLeft says that a Workload which has an admission, and no job that runs, still has live pods.
	podsLeft bool
	now      time.Time
}

type action int

const (
	rest action = iota
	writeStatus
	writeSpec
	remove
)

type event struct {
	// A warning goes to the job as well. Other events tell of routine steps.
	warning         bool
	reason, message string
}

// step is the next write to a Workload.
type step struct {
	action action
	want   *kueue.Workload
	events []event
	// stopPods, if set, is why the live pods of the Workload are to be deleted.
	stopPods string
	// deadline is when a Workload at rest will need a write although nothing has changed. It may be zero.
	deadline time.Time
}

// plan is a step in the making. Its want is the Workload that was read until a rule edits it, so a
// Workload that needs nothing is never copied.
type plan struct {
	step
	facts
	opts Options
	read *kueue.Workload
}

// next returns the one write that wl needs now. A change that takes several is several steps.
func next(wl *kueue.Workload, f facts, opts Options) step {
	p := plan{step: step{want: wl}, facts: f, opts: opts, read: wl}
	finished := workload.Is(wl, workload.Finished)
	switch {
	case workload.Ownerless(wl) && !f.podsLeft && (finished || wl.DeletionTimestamp != nil) && slices.Contains(wl.Finalizers, workload.Finalizer):
		p.editSpec().Finalizers = slices.DeleteFunc(slices.Clone(wl.Finalizers), func(name string) bool { return name == workload.Finalizer })
	case finished:
		p.retire()
	case wl.DeletionTimestamp != nil:
		p.releaseOwnerless("The Workload is being deleted")
	case workload.Orphaned(wl):
		p.finishOrphan()
	case !workload.Active(wl):
		p.deactivate()
	case workload.Is(wl, workload.DeactivationTarget):
		p.editSpec().Spec.Active = new(false)
	default:
		p.advance()
	}
	p.stopLeftovers()
	if p.action == writeStatus && equality.Semantic.DeepEqual(wl.Status, p.want.Status) {
		p.action, p.want = rest, wl
	}
	if p.action == rest && takesClassValue(wl, f.class) {
		p.editSpec().Spec.Priority = new(f.class.Value)
	}
	return p.step
}

// advance moves an active Workload on.
func (p *plan) advance() {
	p.completeRelease()
	p.reactivate()
	p.syncChecks()
	if p.rejected() {
		return
	}
	p.retry()
	p.obeyQueues()
	p.admit()
	p.limitTime()
	p.requeue()
}

// edit returns the Workload whose status will be written.
func (p *plan) edit() *kueue.Workload {
	if p.action != writeStatus {
		p.action, p.want = writeStatus, workload.EditStatus(p.read)
	}
	return p.want
}

// editSpec returns the Workload whose spec and metadata will be written. Its fields may be replaced,
// but what they point to is shared with the cache.
func (p *plan) editSpec() *kueue.Workload {
	p.action, p.want = writeSpec, new(*p.read)
	return p.want
}

// reached reports whether a moment has come, and otherwise asks to be woken then.
func (p *plan) reached(moment time.Time) bool {
	if !moment.After(p.now) {
		return true
	}
	if p.deadline.IsZero() || moment.Before(p.deadline) {
		p.deadline = moment
	}
	return false
}

func (p *plan) tell(reason, message string) {
	p.events = append(p.events, event{reason: reason, message: message})
}

func (p *plan) warn(reason, message string) {
	p.events = append(p.events, event{warning: true, reason: reason, message: message})
}

// retire deletes a finished Workload that has been kept for long enough, and is charged for no pod.
func (p *plan) retire() {
	keep := p.opts.AfterFinished
	if keep != nil && !p.podsLeft && p.read.DeletionTimestamp == nil && p.reached(since(p.read, workload.Finished).Add(*keep)) {
		p.action = remove
		p.tell("Deleted", "Finished Workloads are kept for "+keep.String())
	}
}

// releaseOwnerless frees the quota of a Workload that has no job to stop first.
func (p *plan) releaseOwnerless(message string) {
	if workload.Ownerless(p.want) && workload.HasQuota(p.want) && !p.podsLeft {
		workload.Release(p.edit(), workload.ReasonPending, message, p.now)
	}
}

// completeRelease removes an admission that another controller left without QuotaReserved=True.
func (p *plan) completeRelease() {
	if workload.HasQuota(p.want) || p.want.Status.Admission == nil && !workload.Is(p.want, workload.Admitted) {
		return
	}
	reason, message := workload.ReasonPending, "The admission had no QuotaReserved condition"
	if reserved := workload.Condition(p.want, workload.QuotaReserved); reserved != nil {
		reason, message = reserved.Reason, reserved.Message
	}
	workload.Release(p.edit(), reason, message, p.now)
}

// since returns when a condition that wl has took its present status.
func since(wl *kueue.Workload, conditionType string) time.Time {
	return workload.Condition(wl, conditionType).LastTransitionTime.Time
}

func seconds(n int32) time.Duration {
	return time.Duration(n) * time.Second
}
