package migrate

import (
	"context"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

// inspectClaimsForBack finds the jobs that ask for devices in a way that only Sluice admits. Kueue lets such a job run on, but never starts it.
func (m *Migration) inspectClaimsForBack(ctx context.Context, name string, wl *kueue.Workload) error {
	for _, podSet := range wl.Spec.PodSets {
		pod, _ := workload.ReadPod(podSet.Template.Raw) // Neither operator admits a template that cannot be read.
		for _, claim := range pod.ResourceClaims {
			form, err := m.formUnknownToKueue(ctx, wl.Namespace, claim)
			switch {
			case err != nil:
				return err
			case form == "":
			case workload.HasQuota(wl):
				m.note("Kueue admits no job with "+form+", so these run on, but cannot grow or start again after an eviction", name)
			default:
				m.block("Kueue admits no job with "+form+", so these would wait for ever", name)
			}
		}
	}
	return nil
}

// formUnknownToKueue names what Kueue refuses in a pod's claim, or returns "".
func (m *Migration) formUnknownToKueue(ctx context.Context, namespace string, claim workload.PodClaim) (string, error) {
	if claim.Template == "" {
		return "a resourceClaimName", nil
	}
	key := cache.NewObjectName(namespace, claim.Template)
	if form, known := m.claimForms[key]; known {
		return form, nil
	}
	template, err := m.kube.ResourceV1().ResourceClaimTemplates(namespace).Get(ctx, claim.Template, metav1.GetOptions{})
	if err != nil {
		return "", failed("reading", "ResourceClaimTemplate "+key.String(), ignoreAbsent(err))
	}
	form := ""
	for _, request := range template.Spec.Spec.Devices.Requests {
		switch {
		case request.Exactly == nil:
			form = "a request for the firstAvailable device"
		case request.Exactly.AllocationMode == resourcev1.DeviceAllocationModeAll:
			form = "a request with the allocationMode All"
		case ptr.Deref(request.Exactly.AdminAccess, false):
			form = "a request for adminAccess"
		}
	}
	m.claimForms[key] = form
	return form, nil
}
