package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
)

// story is all that the view of one job shows.
type story struct {
	*api.Why
	Conditions []metav1.Condition          `json:"conditions,omitempty"`
	Checks     []kueue.AdmissionCheckState `json:"checks,omitempty"`
	Events     []event                     `json:"events,omitempty"`
	// EventsUnread says why there are none. They take a right of their own, and the rest is of use without them.
	EventsUnread string `json:"eventsUnread,omitempty"`
}

type event struct {
	UID     types.UID `json:"uid"`
	Time    time.Time `json:"time"`
	Warning bool      `json:"warning,omitempty"`
	About   string    `json:"about"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Count   int32     `json:"count,omitempty"`
}

func (s *source) job(ctx context.Context, r *http.Request) (*story, error) {
	wl, err := s.sluice.KueueV1beta2().Workloads(r.PathValue("namespace")).Get(ctx, r.PathValue("workload"), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	result := &story{Why: s.client.WhyWorkload(ctx, wl), Conditions: wl.Status.Conditions, Checks: wl.Status.AdmissionChecks}
	subjects := []types.UID{wl.UID}
	for _, owner := range wl.OwnerReferences {
		if owner.Kind == result.Kind && owner.Name == result.Name {
			subjects = append(subjects, owner.UID)
		}
	}
	if result.Events, err = s.events(ctx, wl.Namespace, subjects); err != nil {
		result.EventsUnread = err.Error()
	}
	return result, nil
}

// events returns the newest first. It goes by UID, since an earlier job may have had the same name.
func (s *source) events(ctx context.Context, namespace string, subjects []types.UID) (events []event, err error) {
	for _, uid := range subjects {
		selector := fields.OneTermEqualSelector("involvedObject.uid", string(uid))
		list, err := s.kube.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
		if err != nil {
			return nil, err
		}
		for _, e := range list.Items {
			if e.Series != nil {
				e.Count, e.LastTimestamp.Time = e.Series.Count, e.Series.LastObservedTime.Time
			}
			events = append(events, event{
				UID: e.UID, Time: cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time), Warning: e.Type == corev1.EventTypeWarning,
				About: e.InvolvedObject.Kind, Reason: e.Reason, Message: e.Message, Count: e.Count,
			})
		}
	}
	// Times are in seconds. Within one, the list's order by name is that of creation.
	slices.SortStableFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
	slices.Reverse(events)
	return events, nil
}
