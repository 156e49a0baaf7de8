package workload

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

// A running job's limit is extended without a change to its spec, which would restart it. An annotation asks, and the engine
// answers in a condition. The value of each annotation is a duration, and then any word that tells two requests for the same
// duration apart. All of this is a stored format.
const (
	// MoreTimeAnnotation is the owner's request. It is written on the job, and copied to the Workload.
	MoreTimeAnnotation = "sluice.dev/more-time"
	// AddTimeAnnotation is an administrator's. It counts only on the Workload, which the job's owner cannot write.
	AddTimeAnnotation = "sluice.dev/add-time"

	// Extended has an Extension as JSON in its message.
	Extended = "sluice.dev/Extended"
	// LimitNear marks a run whose job has been warned of its limit.
	LimitNear = "sluice.dev/LimitNear"

	// ReasonExtensionRefused is that of Extended, and of the event, after a request that was not granted.
	ReasonExtensionRefused = "ExtensionRefused"
	// ReasonExtended takes its place otherwise.
	ReasonExtended = "Extended"
)

// Extension is what has been added to a Workload's limit, and how the last requests were answered.
type Extension struct {
	Seconds int64 `json:"seconds"`
	// For names the queue and the limit that the Seconds were judged against. They do not count beside any other.
	For string `json:"for"`
	// Asked and Ordered are the values of the owner's and of the administrator's annotation that were last answered.
	Asked   string `json:"asked,omitempty"`
	Ordered string `json:"ordered,omitempty"`
	// Refusal is empty if the last request was granted.
	Refusal string `json:"refusal,omitempty"`
}

// Added returns the Seconds.
func (x Extension) Added() time.Duration { return time.Duration(x.Seconds) * time.Second }

// ExtensionOf returns the zero Extension if wl has none.
func ExtensionOf(wl *kueue.Workload) Extension {
	stored := Condition(wl, Extended)
	if stored == nil {
		return Extension{}
	}
	var x Extension
	_ = json.Unmarshal([]byte(stored.Message), &x) // One that is damaged adds nothing.
	if x.For != basisOf(wl) {
		x.Seconds = 0
	}
	return x
}

func basisOf(wl *kueue.Workload) string {
	return fmt.Sprint(wl.Spec.QueueName, "/", ptr.Deref(wl.Spec.MaximumExecutionTimeSeconds, 0))
}

func setExtension(wl *kueue.Workload, x Extension, now time.Time) {
	reason := ReasonExtended
	if x.Refusal != "" {
		reason = ReasonExtensionRefused
	}
	x.For = basisOf(wl)
	message, _ := json.Marshal(x) // Strings and numbers always encode.
	SetCondition(wl, Extended, x.Seconds > 0, reason, string(message), now)
}

// TimeRequest is the value of one of the two annotations.
type TimeRequest struct {
	Text            string
	ByAdministrator bool
}

// requestIn cuts the value short, so that its answer always fits the message of a condition.
func requestIn(wl *kueue.Workload, annotation string) string {
	if text := wl.Annotations[annotation]; text != "" {
		return fmt.Sprintf("%.100s", text)
	}
	return ""
}

// OpenTimeRequest returns a request that has not been answered yet, or nil.
func OpenTimeRequest(wl *kueue.Workload) *TimeRequest {
	if ordered := requestIn(wl, AddTimeAnnotation); ordered != "" && ordered != ExtensionOf(wl).Ordered {
		return &TimeRequest{Text: ordered, ByAdministrator: true}
	}
	if asked := requestIn(wl, MoreTimeAnnotation); asked != "" && asked != ExtensionOf(wl).Asked {
		return &TimeRequest{Text: asked}
	}
	return nil
}

// Length returns how much time r asks for.
func (r *TimeRequest) Length() (time.Duration, error) {
	length, _, _ := strings.Cut(strings.TrimSpace(r.Text), " ")
	seconds, err := ParseSeconds(length)
	if err != nil {
		return 0, fmt.Errorf("%.100q %w", length, err)
	}
	return time.Duration(seconds) * time.Second, nil
}

// AnswerTimeRequest adds that much to the limit of wl, which is nothing if there is a refusal.
func AnswerTimeRequest(wl *kueue.Workload, r *TimeRequest, granted time.Duration, refusal string, now time.Time) {
	x := ExtensionOf(wl)
	x.Seconds, x.Refusal = x.Seconds+int64(granted/time.Second), fmt.Sprintf("%.400s", refusal)
	if r.ByAdministrator {
		x.Ordered = r.Text
	} else {
		x.Asked = r.Text
	}
	setExtension(wl, x, now)
	if granted > 0 {
		removeCondition(wl, LimitNear)
	}
}

// ForgetMoreTime gives wl its first limit again. Its requests stay answered.
func ForgetMoreTime(wl *kueue.Workload, now time.Time) {
	if x := ExtensionOf(wl); x.Seconds > 0 {
		x.Seconds = 0
		setExtension(wl, x, now)
	}
}

// continueExtension passes the extension of a slice on to its growth.
func continueExtension(wl, predecessor *kueue.Workload, now time.Time) {
	if Condition(predecessor, Extended) != nil {
		// An administrator may have written another request on the predecessor since the growth copied its annotations.
		x := ExtensionOf(predecessor)
		x.Ordered = requestIn(wl, AddTimeAnnotation)
		setExtension(wl, x, now)
	}
}
