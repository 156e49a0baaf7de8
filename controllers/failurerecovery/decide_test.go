package failurerecovery

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

func TestDecide(t *testing.T) {
	now := time.Date(2027, 1, 1, 12, 1, 30, 0, time.UTC)
	lost := &node{unreachable: true}
	marked := func(p *corev1.Pod) { p.Status.Conditions = []corev1.PodCondition{{Type: conditionType}} }
	for name, test := range map[string]struct {
		edit  func(*corev1.Pod)
		on    *node
		want  step
		wait  time.Duration
		fails bool
	}{
		"a minute past its grace period": {on: lost, want: mark, fails: true},
		"a second less":                  {edit: func(p *corev1.Pod) { p.DeletionTimestamp.Time = now.Add(-59 * time.Second) }, on: lost, wait: time.Second},
		"it has succeeded":               {edit: func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }, on: lost, want: mark},
		"marked":                         {edit: marked, on: lost, want: remove},
		"kept by a finalizer":            {edit: func(p *corev1.Pod) { marked(p); *p.DeletionGracePeriodSeconds = 0 }, on: lost},
		"not deleted":                    {edit: func(p *corev1.Pod) { p.DeletionTimestamp = nil }, on: lost},
		"not allowed":                    {edit: func(p *corev1.Pod) { p.Annotations[workload.ForceDeleteAnnotation] = "false" }, on: lost},
		"its node answers":               {on: &node{}},
		"its node is gone":               {},
	} {
		whole := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "n"}, ObjectMeta: metav1.ObjectMeta{
			Annotations:       map[string]string{workload.ForceDeleteAnnotation: "true"},
			DeletionTimestamp: new(metav1.NewTime(now.Add(-time.Minute))), DeletionGracePeriodSeconds: new(int64(30)),
		}}
		if test.edit != nil {
			test.edit(whole)
		}
		trimmed, _ := trim(whole)
		p := trimmed.(*pod)
		got, wait := decide(p, test.on, now)
		fails := got == mark && slices.ContainsFunc(p.markOps(now), func(op write.Op) bool { return op.Path == "/status/phase" })
		if got != test.want || wait != test.wait || fails != test.fails {
			t.Errorf("%s: got step %d after %s, and failing the pod is %t", name, got, wait, fails)
		}
	}
}
