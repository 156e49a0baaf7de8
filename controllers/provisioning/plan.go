package provisioning

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// plan is the pure decision about one Workload and its requests.
type plan struct {
	// wl is nil if it is gone.
	wl  *kueue.Workload
	now time.Time
	// unavailable is why no request can be read or made, or "".
	unavailable string
	requests    []*request
	// settings has an entry for each of the Workload's checks that is ours.
	settings  map[string]settings
	getFlavor func(name string) (*kueue.ResourceFlavor, error)

	// The fields below are the result. want is the copy of wl that has the answers. It is nil if wl needs no nodes.
	want *kueue.Workload
	// kept are the requests that are still of use, and missing has those that are to be created, by check.
	kept    []*request
	missing map[*kueue.AdmissionCheckState]*desiredRequest
}

// settings are those of a check's ProvisioningRequestConfig, or why there are none.
type settings struct {
	config *kueue.ProvisioningRequestConfigSpec
	err    error
}

func (p *plan) decide() {
	if !needsNodes(p.wl) {
		return
	}
	p.want, p.missing = workload.EditStatus(p.wl), map[*kueue.AdmissionCheckState]*desiredRequest{}
	for i, check := range p.want.Status.AdmissionChecks {
		if s, ours := p.settings[check.Name]; ours {
			p.decideCheck(&p.want.Status.AdmissionChecks[i], s.config, s.err)
		}
	}
}

// needsNodes reports whether wl may have requests. Those of a Workload that has ended or is evicted are deleted.
func needsNodes(wl *kueue.Workload) bool {
	return wl != nil && workload.HasQuota(wl) && !workload.Leaving(wl)
}

// find returns the Workload's request of that name, or nil.
func (p *plan) find(name string) *request {
	for _, found := range p.requests {
		if found.Name == name && metav1.IsControlledBy(found, p.wl) && found.DeletionTimestamp == nil {
			return found
		}
	}
	return nil
}

// decideCheck answers one check, and notes the request that it keeps or lacks.
func (p *plan) decideCheck(check *kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfigSpec, misconfigured error) {
	found := p.find(cmp.Or(consumed(check), requestName(p.wl, check)))
	switch {
	case check.State == kueue.CheckRetry || check.State == kueue.CheckRejected:
		// The Workload is about to be evicted.
	case workload.Is(p.wl, workload.Admitted):
		// Running pods keep their request whatever the settings have become, and run on when the autoscaler deletes it for its age.
		if (found == nil || !p.answerLoss(check, found, config, true)) && check.State == kueue.CheckPending {
			p.answer(check, kueue.CheckReady, "The Workload was admitted before this check applied to it")
		}
	case misconfigured == nil && p.unavailable == "":
		p.decideWaiting(check, config)
		return
	case misconfigured != nil:
		// The request is not kept, since the autoscaler would add nodes for a job that cannot be admitted.
		p.answer(check, kueue.CheckPending, "The check is not active: "+misconfigured.Error())
		return
	case check.State == kueue.CheckPending:
		p.answer(check, kueue.CheckPending, p.unavailable)
	}
	if found != nil {
		p.kept = append(p.kept, found)
	}
}

// decideWaiting is for a Workload that has not been admitted, and a check that can be served.
func (p *plan) decideWaiting(check *kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfigSpec) {
	flavors := map[string][]*kueue.ResourceFlavor{}
	for _, assignment := range p.wl.Status.Admission.PodSetAssignments {
		for _, name := range slices.Compact(slices.Sorted(maps.Values(assignment.Flavors))) {
			flavor, err := p.getFlavor(name)
			if err != nil {
				p.answer(check, kueue.CheckPending, fmt.Sprintf("No nodes can be asked for yet: ResourceFlavor %q does not exist", name))
				return
			}
			flavors[assignment.Name] = append(flavors[assignment.Name], flavor)
		}
	}
	d, err := desiredFor(p.wl, check, config, flavors)
	if err != nil {
		p.answer(check, kueue.CheckRejected, "No nodes can be asked for: "+err.Error())
		return
	}
	switch found := p.find(d.name); {
	case len(d.podSets) == 0:
		p.answer(check, kueue.CheckReady, "No pod needs provisioning")
		check.PodSetUpdates = nil
	case found != nil && d.isMetBy(found):
		p.kept = append(p.kept, found)
		p.answerFromRequest(check, found, d, config)
	case check.State == kueue.CheckReady:
		p.answer(check, kueue.CheckPending, "The nodes are asked for again, as the request is gone or the settings have changed")
	default:
		p.missing[check] = d
	}
}

// changesChecks reports whether there are answers to store.
func (p *plan) changesChecks() bool {
	return p.want != nil && !equality.Semantic.DeepEqual(p.wl.Status.AdmissionChecks, p.want.Status.AdmissionChecks)
}
