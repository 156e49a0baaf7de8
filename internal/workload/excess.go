package workload

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// These conditions appear only on a Workload whose pods have requested more than it was admitted with. The message
// of each is Amounts as JSON, which is a stored format.
const (
	// ExcessAllowed has, by flavor, what the pods of this run request in all. There was quota for that when they
	// came, so they are not stopped for it later, whatever becomes of the queue.
	ExcessAllowed = "sluice.dev/ExcessAllowed"
	// LargerPods has, by pod set, what each pod is taken to cost at the next admission, where that is more than its
	// template says. It is valid for one generation of the Workload.
	LargerPods = "sluice.dev/LargerPods"
)

// ReasonPodsExceedAdmission is the reason of an eviction for pods that request more than was admitted, if there is no
// quota for the excess.
const ReasonPodsExceedAdmission = "PodsExceedAdmission"

// Amounts are resources by the name of a flavor or a pod set.
type Amounts map[string]corev1.ResourceList

// AmountsIn returns the amounts in ExcessAllowed or LargerPods. They are empty if wl has no such condition that can be read.
func AmountsIn(wl *kueue.Workload, conditionType string) Amounts {
	if !Is(wl, conditionType) {
		return nil
	}
	return ParseAmounts(Condition(wl, conditionType).Message)
}

// ParseAmounts reads the message of ExcessAllowed or LargerPods.
func ParseAmounts(message string) (amounts Amounts) {
	if json.Unmarshal([]byte(message), &amounts) != nil {
		return nil
	}
	return amounts
}

// SetAmounts sets ExcessAllowed or LargerPods. Unlike SetCondition it never shortens the message, which must stay JSON.
func SetAmounts(wl *kueue.Workload, conditionType string, amounts Amounts, now time.Time) {
	message, _ := json.Marshal(amounts) // Strings and quantities always encode.
	meta.SetStatusCondition(&wl.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: metav1.ConditionTrue, Reason: ReasonPodsExceedAdmission, Message: string(message),
		ObservedGeneration: wl.Generation, LastTransitionTime: storedTime(now),
	})
}

// LargerPodsOf returns the message of LargerPods, or nothing if wl has none or has been edited since.
func LargerPodsOf(wl *kueue.Workload) string {
	if larger := Condition(wl, LargerPods); larger != nil && larger.ObservedGeneration == wl.Generation {
		return larger.Message
	}
	return ""
}

// ForgetLargerPods lets wl ask for what its templates say again.
func ForgetLargerPods(wl *kueue.Workload) { removeCondition(wl, LargerPods) }

// admittedMessage is the message of Admitted=True. EvictableForExcess depends on its wording.
const admittedMessage = "The Workload may run, with the pods that its admission covers"

// EvictableForExcess reports whether the present run of wl may be evicted for pods beyond its admission. A run that
// Kueue or Sluice's first release admitted is only charged for them, because an upgrade or a takeover must restart
// nothing. Such a run can be recognised only by the stored message of its Admitted condition.
func EvictableForExcess(wl *kueue.Workload) bool {
	admitted := Condition(wl, Admitted)
	return admitted == nil || admitted.Message != "The Workload may run" && admitted.Message != "The workload is admitted"
}
