// Package lifecycle decides the next write to a Workload between the decisions of admission and the work of its job's
// controller. It covers admission checks, stopped queues, time limits, backoff, deactivation, priority classes and
// retention. It has no client or clock and never changes its arguments, so the workloads controller and the forecast
// run the same rules.
package lifecycle

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// Facts are all that a step reads besides the Workload. An object that does not exist is nil.
type Facts struct {
	LocalQueue *kueue.LocalQueue
	// ClusterQueue is the one that ClusterQueueName names.
	ClusterQueue *kueue.ClusterQueue
	Class        *kueue.WorkloadPriorityClass
	// PodsLeft says that the Workload still has live pods. It need only be set if DependsOnPods.
	PodsLeft bool
	Now      time.Time
}

// ClusterQueueName returns the ClusterQueue in which wl has quota, or else the one behind its LocalQueue, which may be nil.
func ClusterQueueName(wl *kueue.Workload, lq *kueue.LocalQueue) string {
	switch {
	case workload.HasQuota(wl):
		return wl.Status.Admission.ClusterQueue
	case lq != nil:
		return lq.Spec.ClusterQueue
	}
	return ""
}

// Policy is the part of the operator's configuration that the rules read.
type Policy struct {
	// PodsReady limits how long pods may be not ready. If nil, there is no limit.
	PodsReady *PodsReady
	// AfterFinished is how long a finished Workload is kept. If nil, it is never deleted.
	AfterFinished *time.Duration
}

// Action is the kind of write that a Step asks for.
type Action int

// The API server stores the status apart from the spec and metadata, so one step changes only one of them.
const (
	None Action = iota
	WriteStatus
	WriteSpec
	Delete
)

// Event is emitted once the write of its Step is stored.
type Event struct {
	// A warning goes to the job as well as the Workload. Other events report routine steps.
	Warning         bool
	Reason, Message string
}

// Step is the next write to a Workload.
type Step struct {
	Action Action
	// Want is the Workload after the write. It shares what is unchanged with the one that was read.
	Want   *kueue.Workload
	Events []Event
	// StopPods, if set, is why the live pods of the Workload are to be deleted.
	StopPods string
	// Deadline is when the Workload will need a write even if no object changes. It may be zero.
	Deadline time.Time
}

// plan builds a Step. Its Want is the Workload that was read until a rule edits it, so a Workload that needs no write
// is never copied.
type plan struct {
	Step
	Facts
	policy Policy
	read   *kueue.Workload
}

// Next returns the one write that wl needs now. A change that takes several writes is several steps.
func Next(wl *kueue.Workload, facts Facts, policy Policy) Step {
	p := plan{Step: Step{Want: wl}, Facts: facts, policy: policy, read: wl}
	finished := workload.Is(wl, workload.Finished)
	switch {
	case workload.Ownerless(wl) && !p.PodsLeft && (finished || wl.DeletionTimestamp != nil) && slices.Contains(wl.Finalizers, workload.Finalizer):
		p.editSpec().Finalizers = slices.DeleteFunc(slices.Clone(wl.Finalizers), func(name string) bool { return name == workload.Finalizer })
	case finished:
		p.deleteIfExpired()
	case wl.DeletionTimestamp != nil:
		p.releaseOwnerless("The Workload is being deleted")
	case workload.Orphaned(wl):
		p.finishOrphan()
	case workload.Active(wl) && workload.HasHoldNote(wl.Annotations):
		p.dropHoldNote()
	default:
		p.advance()
		p.warnOfLimit()
	}
	p.stopLeftovers()
	p.dropEmptyWrite()
	if p.Action == None && TakesClassValue(wl, p.Class) {
		p.editSpec().Spec.Priority = new(p.Class.Value)
	}
	return p.Step
}

// Advance is the part of Next that moves an unfinished Workload through its queue. It leaves out priority classes and
// the cleaning up after a job that has ended or gone.
func Advance(wl *kueue.Workload, facts Facts, policy Policy) Step {
	p := plan{Step: Step{Want: wl}, Facts: facts, policy: policy, read: wl}
	p.advance()
	p.dropEmptyWrite()
	return p.Step
}

func (p *plan) advance() {
	if !workload.Active(p.read) {
		p.deactivate()
		return
	}
	if workload.Is(p.read, workload.DeactivationTarget) {
		p.editSpec().Spec.Active = new(false)
		return
	}
	p.completeRelease()
	p.reactivate()
	p.syncChecks()
	if workload.CheckInState(p.Want, kueue.CheckRejected) != nil {
		p.markForDeactivation(workload.ReasonAdmissionCheck, "AdmissionCheckRejected", checkMessages(p.Want, kueue.CheckRejected, "rejected the Workload"))
		return
	}
	p.retry()
	p.applyStopPolicies()
	p.admit()
	p.limitTime()
	p.requeue()
}

// edit returns the Workload whose status will be written.
func (p *plan) edit() *kueue.Workload {
	if p.Action != WriteStatus {
		p.Action, p.Want = WriteStatus, workload.EditStatus(p.read)
	}
	return p.Want
}

// editSpec returns the Workload whose spec and metadata will be written. Its fields may be replaced,
// but what they point to is shared with the cache.
func (p *plan) editSpec() *kueue.Workload {
	p.Action, p.Want = WriteSpec, new(*p.read)
	return p.Want
}

// dropEmptyWrite cancels the write if the rules have edited the status without changing it.
func (p *plan) dropEmptyWrite() {
	if p.Action == WriteStatus && equality.Semantic.DeepEqual(p.read.Status, p.Want.Status) {
		p.Action, p.Want = None, p.read
	}
}

// reached reports whether a moment has come. If not, it brings the Deadline forward to that moment.
func (p *plan) reached(moment time.Time) bool {
	if !moment.After(p.Now) {
		return true
	}
	if p.Deadline.IsZero() || moment.Before(p.Deadline) {
		p.Deadline = moment
	}
	return false
}

func (p *plan) inform(reason, message string) {
	p.Events = append(p.Events, Event{Reason: reason, Message: message})
}

// completeRelease removes an admission that another controller left without QuotaReserved=True.
func (p *plan) completeRelease() {
	if workload.HasQuota(p.Want) || p.Want.Status.Admission == nil && !workload.Is(p.Want, workload.Admitted) {
		return
	}
	reason, message := workload.ReasonPending, "The admission had no QuotaReserved condition"
	if reserved := workload.Condition(p.Want, workload.QuotaReserved); reserved != nil {
		reason, message = reserved.Reason, reserved.Message
	}
	workload.Release(p.edit(), reason, message, p.Now)
}

func seconds(n int32) time.Duration {
	return time.Duration(n) * time.Second
}
