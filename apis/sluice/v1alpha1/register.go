package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the API group of these types.
const GroupName = "sluice.dev"

// SchemeGroupVersion is the group and version of these types.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// Resource qualifies a resource name, such as "jobkinds", with the group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

// AddToScheme registers the kinds that are stored, which leaves out QueueReview.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion, &JobKind{}, &JobKindList{}, &QueuePolicy{}, &QueuePolicyList{}, &UsageLedger{}, &UsageLedgerList{}, &UsagePage{}, &UsagePageList{})
	scheme.AddKnownTypes(SchemeGroupVersion, &NodeReservation{}, &NodeReservationList{}, &QuotaOverride{}, &QuotaOverrideList{})
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
