package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
)

// jobView is the data of the page for one job.
type jobView struct {
	*api.Why
	Conditions []metav1.Condition          `json:"conditions,omitempty"`
	Checks     []kueue.AdmissionCheckState `json:"checks,omitempty"`
	Events     []event                     `json:"events,omitempty"`
	// EventsUnread says why the events could not be read. They need a right of their own, and the rest is useful without them.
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

func (s *source) job(ctx context.Context, r *http.Request) (*jobView, error) {
	wl, err := s.client.Sluice.KueueV1beta2().Workloads(r.PathValue("namespace")).Get(ctx, r.PathValue("workload"), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return s.goneJob(ctx, r.PathValue("namespace"), r.PathValue("workload"))
	} else if err != nil {
		return nil, err
	}
	result := &jobView{Why: s.client.WhyWorkload(ctx, wl), Conditions: wl.Status.Conditions, Checks: wl.Status.AdmissionChecks}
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

// goneJob looks in the history for the job of a Workload that no longer exists.
func (s *source) goneJob(ctx context.Context, namespace, workload string) (*jobView, error) {
	why, err := s.client.WhyGone(ctx, namespace, "Workload", workload)
	if why != nil {
		return &jobView{Why: why}, nil
	}
	history := "The history has no record of it."
	if err != nil {
		history = "The history could not be read: " + err.Error()
	}
	return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
		Reason: metav1.StatusReasonNotFound, Message: fmt.Sprintf("This job is not in namespace %q, and may have been deleted. %s", namespace, history),
	}}
}

// events returns the subjects' events, the newest first. It selects by UID, since an earlier job may have had the same name.
func (s *source) events(ctx context.Context, namespace string, subjects []types.UID) (events []event, err error) {
	for _, uid := range subjects {
		selector := fields.OneTermEqualSelector("involvedObject.uid", string(uid))
		list, err := s.client.Kube.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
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
	// Times are in whole seconds. Within one second, the stable sort keeps the list's order by name, which is that of creation.
	slices.SortStableFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
	slices.Reverse(events)
	return events, nil
}
