package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

const (
	// patience covers the operator's longest backoff several times over.
	patience = 2 * time.Minute
	// Kubernetes empties a namespace in slow rounds: the first after 5 s, and the next 16 s after one that met
	// pods and 8 s after one that met finalizers.
	namespacePatience = 3 * time.Minute
)

// Eventually calls check until it returns nil. If that takes too long, the test
// fails with "waited for" what, and the last error.
func (e *Env) Eventually(what string, check func() error) {
	e.T.Helper()
	e.Within(patience, what, check)
}

// Within is Eventually with another limit.
func (e *Env) Within(limit time.Duration, what string, check func() error) {
	e.T.Helper()
	deadline := time.Now().Add(limit)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		e.Must(e.checkAlive())
		if time.Now().After(deadline) {
			e.T.Fatalf("waited %s for %s: %v", limit, what, err)
		}
		time.Sleep(pause)
	}
}

// WantRunning waits until a Job is unsuspended and has active pods.
func (e *Env) WantRunning(name string) {
	e.T.Helper()
	e.Eventually("Job "+name+" to run", func() error {
		if job := Get(e, e.Jobs, name); suspended(job) || job.Status.Active == 0 {
			return jobState(job)
		}
		return nil
	})
}

// WantSuspended waits until a Job is suspended and has no active pods. To show that
// it stays so, Settle first.
func (e *Env) WantSuspended(name string) {
	e.T.Helper()
	e.Eventually("Job "+name+" to be suspended", func() error {
		if job := Get(e, e.Jobs, name); !suspended(job) || job.Status.Active > 0 {
			return jobState(job)
		}
		return nil
	})
}

// WantWaiting waits until a Job is suspended, and its Workload has no quota and
// gives a cause that contains the text.
func (e *Env) WantWaiting(job, text string) *kueue.Workload {
	e.T.Helper()
	workload := e.WantCondition(job, Condition{Type: quotaReserved, Status: metav1.ConditionFalse, Text: text})
	e.WantSuspended(job)
	return workload
}

// Condition describes a wanted condition. Empty fields match anything.
type Condition struct {
	Type   string
	Status metav1.ConditionStatus
	Reason string
	Text   string // part of the message
}

// In returns nil if the list has the condition, and otherwise what it has instead.
func (want Condition) In(conditions []metav1.Condition) error {
	got := meta.FindStatusCondition(conditions, want.Type)
	if got != nil && (want.Status == "" || got.Status == want.Status) &&
		(want.Reason == "" || got.Reason == want.Reason) && strings.Contains(got.Message, want.Text) {
		return nil
	}
	return fmt.Errorf("its conditions are %s", describe(conditions))
}

func describe(conditions []metav1.Condition) string {
	var parts []string
	for _, c := range conditions {
		parts = append(parts, fmt.Sprintf("%s=%s %s %q", c.Type, c.Status, c.Reason, c.Message))
	}
	return "[" + strings.Join(parts, "; ") + "]"
}

// WantCondition waits until WorkloadOf(name) has the condition, and returns it.
func (e *Env) WantCondition(name string, want Condition) (workload *kueue.Workload) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("the Workload of %s to have %+v", name, want), func() (err error) {
		if workload, err = e.findWorkload(name); err != nil {
			return err
		}
		return want.In(workload.Status.Conditions)
	})
	e.order.saw(workload)
	return workload
}

// WantEver is WantCondition for a state that passes by itself, and so could fall between two looks.
// It returns the first stored version of a Job's Workload, or of one of that name, that had the condition.
func (e *Env) WantEver(job string, want Condition) (workload *kueue.Workload) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("the Workload of %s to have had %+v", job, want), func() error {
		problem := errors.New("there has been none")
		for _, c := range e.history.changes() {
			workload, _ = c.object.(*kueue.Workload)
			if workload == nil || workload.Namespace != e.Namespace {
				continue
			}
			if owner := metav1.GetControllerOfNoCopy(workload); owner != nil && owner.Name == job || owner == nil && workload.Name == job {
				problem = want.In(workload.Status.Conditions)
				if problem == nil {
					break
				}
			}
		}
		return problem
	})
	return workload.DeepCopy()
}

// WorkloadOf waits for the one Workload of the named Job or, if there is no such
// Job, for the Workload of that name. That of an elastic Job is its current slice.
func (e *Env) WorkloadOf(name string) (workload *kueue.Workload) {
	e.T.Helper()
	e.Eventually("the Workload of "+name, func() (err error) {
		workload, err = e.findWorkload(name)
		return err
	})
	e.order.saw(workload)
	return workload
}

func (e *Env) findWorkload(name string) (*kueue.Workload, error) {
	job, err := e.Jobs.Get(e.Ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return e.Workloads.Get(e.Ctx, name, metav1.GetOptions{})
	} else if err != nil {
		return nil, err
	}
	list, err := e.Workloads.List(e.Ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	owned := slices.DeleteFunc(list.Items, func(w kueue.Workload) bool { return !ownedBy(&w, job) })
	owned = withoutOtherSlices(owned)
	if len(owned) != 1 {
		return nil, fmt.Errorf("the Job has %d Workloads", len(owned))
	}
	return &owned[0], nil
}

func ownedBy(object, owner metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() })
}

// WantGone waits until the object of that stored name no longer exists.
func WantGone[T any](e *Env, client Client[T], name string) {
	e.T.Helper()
	limit := patience
	if _, isNamespace := any(client).(Client[*corev1.Namespace]); isNamespace {
		limit = namespacePatience
	}
	e.Within(limit, name+" to be gone", func() error {
		object, err := client.Get(e.Ctx, name, metav1.GetOptions{})
		if err == nil {
			return fmt.Errorf("it exists, with finalizers %q", any(object).(metav1.Object).GetFinalizers())
		} else if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// Events returns the events so far about the named object in the test's namespace.
// With a reason, it returns only those that have it. A repeat raises an event's Count.
func (e *Env) Events(object, reason string) []corev1.Event {
	e.T.Helper()
	list, err := e.Kube.CoreV1().Events(e.Namespace).List(e.Ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
	e.Must(err)
	return slices.DeleteFunc(list.Items, func(event corev1.Event) bool { return reason != "" && event.Reason != reason })
}

// WantEvent waits for one of Events(object, reason) whose message contains the text.
func (e *Env) WantEvent(object, reason, text string) (found corev1.Event) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("an event %s with %q about %s", reason, text, object), func() error {
		var seen []string
		for _, found = range e.Events(object, "") {
			if (reason == "" || found.Reason == reason) && strings.Contains(found.Message, text) {
				return nil
			}
			seen = append(seen, found.Reason+": "+found.Message)
		}
		return fmt.Errorf("its events are %q", seen)
	})
	return found
}
