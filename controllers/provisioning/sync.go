package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

// review is one look at a Workload and its requests.
type review struct {
	*Controller
	// wl is nil if it is gone, and want is the copy that gets the answers.
	wl, want *kueue.Workload
	// unavailable is why no request can be read or made, or "".
	unavailable string
	requests    []*request

	// kept are the requests that are still of use, and missing has the orders that have none, by check.
	kept    []*request
	missing map[*kueue.AdmissionCheckState]*order
}

func (c *Controller) sync(ctx context.Context, name cache.ObjectName) error {
	api := c.api.Load()
	r := &review{Controller: c, unavailable: api.problem, requests: controlledBy[request](api.requests, name), missing: map[*kueue.AdmissionCheckState]*order{}}
	r.wl, _ = c.workloads.Workloads(name.Namespace).Get(name.Name) // A lister fails only for an object that does not exist.
	if r.wl != nil && workload.HasQuota(r.wl) && !workload.Leaving(r.wl) {
		if c.writes.Writer.Outdated(r.wl) {
			// The newer version will bring its own event.
			return nil
		}
		r.want = workload.EditStatus(r.wl)
		for i := range r.want.Status.AdmissionChecks {
			r.judge(&r.want.Status.AdmissionChecks[i])
		}
		if r.answered() {
			return r.storeAnswers(ctx)
		}
	}
	var failures []error
	for _, found := range r.requests {
		if !slices.Contains(r.kept, found) {
			failures = append(failures, c.remove(ctx, requestResource(), found))
		}
	}
	for _, template := range controlledBy[metav1.PartialObjectMetadata](api.templates, name) {
		failures = append(failures, r.settleTemplate(ctx, template))
	}
	for check, o := range r.missing {
		failures = append(failures, r.place(ctx, check, o))
	}
	if r.want != nil && r.answered() {
		failures = append(failures, r.storeAnswers(ctx))
	}
	return errors.Join(failures...)
}

// find returns the Workload's request of that name, or nil.
func (r *review) find(name string) *request {
	for _, found := range r.requests {
		if found.Name == name && metav1.IsControlledBy(found, r.wl) && found.DeletionTimestamp == nil {
			return found
		}
	}
	return nil
}

// judge answers one check if it is ours, and notes the request that it keeps or lacks.
func (r *review) judge(check *kueue.AdmissionCheckState) {
	ours := r.ourCheck(check.Name)
	if ours == nil {
		return
	}
	config, misconfigured := r.configOf(ours)
	found := r.find(cmp.Or(consumed(check), requestName(r.wl, check)))
	switch {
	case check.State == kueue.CheckRetry || check.State == kueue.CheckRejected:
		// The eviction is to come.
	case workload.Is(r.wl, workload.Admitted):
		// Running pods keep their request whatever the settings have become, and run on when the autoscaler deletes it for its age.
		if (found == nil || !answerLoss(check, found, config, true)) && check.State == kueue.CheckPending {
			answer(check, kueue.CheckReady, "The Workload was admitted before this check applied to it")
		}
	case misconfigured == nil && r.unavailable == "":
		r.judgeWaiting(check, config)
		return
	case check.State == kueue.CheckPending && misconfigured != nil:
		answer(check, kueue.CheckPending, "The check is not active: "+misconfigured.Error())
	case check.State == kueue.CheckPending:
		answer(check, kueue.CheckPending, r.unavailable)
	}
	if found != nil {
		r.kept = append(r.kept, found)
	}
}

func (r *review) judgeWaiting(check *kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfigSpec) {
	flavors := map[string][]*kueue.ResourceFlavor{}
	for _, assignment := range r.wl.Status.Admission.PodSetAssignments {
		for _, name := range slices.Compact(slices.Sorted(maps.Values(assignment.Flavors))) {
			flavor, err := r.flavors.Get(name)
			if err != nil {
				answer(check, kueue.CheckPending, fmt.Sprintf("No nodes can be asked for yet: ResourceFlavor %q does not exist", name))
				return
			}
			flavors[assignment.Name] = append(flavors[assignment.Name], flavor)
		}
	}
	o, err := orderFor(r.wl, check, config, flavors)
	if err != nil {
		answer(check, kueue.CheckRejected, "No nodes can be asked for: "+err.Error())
		return
	}
	switch found := r.find(o.name); {
	case len(o.podSets) == 0:
		answer(check, kueue.CheckReady, "No pod needs provisioning")
		check.PodSetUpdates = nil
	case found != nil && o.isMetBy(found):
		r.kept = append(r.kept, found)
		answerOrder(check, found, o, config)
	case check.State == kueue.CheckReady:
		answer(check, kueue.CheckPending, "The nodes are asked for again, as the request is gone or the settings have changed")
	default:
		r.missing[check] = o
	}
}

func (r *review) answered() bool {
	return !equality.Semantic.DeepEqual(r.wl.Status.AdmissionChecks, r.want.Status.AdmissionChecks)
}

func (r *review) storeAnswers(ctx context.Context) error {
	var events []write.Effect
	for i, check := range r.want.Status.AdmissionChecks {
		if check.State != r.wl.Status.AdmissionChecks[i].State {
			events = append(events, write.Normal(write.WorkloadRef(r.wl), "AdmissionCheckUpdated", fmt.Sprintf("AdmissionCheck %s is %s: %s", check.Name, check.State, check.Message)))
		}
	}
	if len(events) == 0 {
		ctx = write.Informing(ctx)
	}
	_, err := r.writes.Status(ctx, r.wl, r.want, events...)
	return err
}
