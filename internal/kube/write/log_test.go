package write

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/workload"
)

var logHeader = regexp.MustCompile(`(?m)^I[^\]]*\] `)

// logged returns the lines that do writes at a level, without their headers.
func logged(level int, do func(context.Context)) string {
	var out strings.Builder
	do(klog.NewContext(context.Background(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&out), textlogger.Verbosity(level)))))
	return strings.TrimSpace(logHeader.ReplaceAllString(out.String(), ""))
}

func TestWhichChangesOfStatusAreLogged(t *testing.T) {
	now := time.Now()
	wl := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "job-train-1", OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: "train"}}},
		Spec:       kueue.WorkloadSpec{QueueName: "main"},
	}
	reserve := func(checks ...string) func() {
		return func() { workload.Reserve(wl, &kueue.Admission{ClusterQueue: "gpus"}, checks, now) }
	}
	set := func(conditionType string, isTrue bool, reason string) func() {
		return func() { workload.SetCondition(wl, conditionType, isTrue, reason, "", now) }
	}
	preempt := func() { workload.Preempt(wl, workload.ReasonInClusterQueue, "for another", now) }
	release := func() { workload.Release(wl, workload.ReasonPending, "stopped", now) }
	const (
		admitted  = `"Job admitted" $ clusterQueue="gpus"`
		preempted = `"Job evicted" $ reason="Preempted" cause="for another"`
		released  = `"Quota released" $ reason="Pending"`
		requeued  = `"Job requeued" $ reason="Preempted"`
	)
	for i, step := range []struct {
		change func()
		want   string
	}{
		{set(workload.QuotaReserved, false, workload.ReasonPending), ""},
		{set(workload.QuotaReserved, false, workload.ReasonInadmissible), ""},
		{reserve(), admitted},
		{set(workload.PodsReady, true, workload.ReasonStarted), ""},
		{preempt, preempted},
		{release, released + "\n" + requeued},
		{reserve(), admitted},
		{preempt, preempted},
		{release, released + "\n" + requeued},
		{reserve("budget"), `"Quota reserved" $ clusterQueue="gpus"`},
		{release, released},
		{reserve(), admitted},
		{func() { workload.Release(wl, workload.ReasonOnHold, "", now) }, `"Quota released" $ reason="OnHold"`},
		{set(workload.QuotaReserved, false, workload.ReasonPending), `"Job requeued" $ reason="HoldLifted"`},
		{reserve(), admitted},
		{func() { workload.Evict(wl, workload.ReasonPodsReadyTimeout, "", "late", now) }, `"Job evicted" $ reason="PodsReadyTimeout" cause="late"`},
		{release, released},
		{set(workload.Requeued, true, "BackoffFinished"), `"Job requeued" $ reason="BackoffFinished"`},
		{reserve(), admitted},
		{func() { workload.Dispatch(wl, "east", now) }, `"Job dispatched" $ worker="east"`},
		{func() { workload.Finish(wl, workload.ReasonFailed, "out of memory", now) }, `"Job finished" $ reason="Failed" cause="out of memory"`},
	} {
		before := wl.DeepCopy()
		step.change()
		want := strings.ReplaceAll(step.want, "$", `job="team/train" kind="Job" workload="team/job-train-1" queue="main"`)
		if diff := cmp.Diff(want, logged(0, func(ctx context.Context) { logStatus(ctx, before, wl) })); diff != "" {
			t.Errorf("step %d (-want +got):\n%s", i, diff)
		}
	}
}

// reply is a client that answers every patch alike.
type reply[T any] struct {
	stored T
	err    error
}

func (r reply[T]) Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error) {
	return r.stored, r.err
}

func TestEveryWriteIsLoggedWithoutItsContent(t *testing.T) {
	version := func(v string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "cert", ResourceVersion: v}, StringData: map[string]string{"key": "hunter2"}}
	}
	for result, answer := range map[string]reply[*corev1.Secret]{
		"Stored":     {stored: version("2")},
		"Unchanged":  {stored: version("1")},
		"BadRequest": {err: apierrors.NewBadRequest("cannot decode hunter2")},
		"Unknown":    {err: errors.New("connection reset after hunter2")},
	} {
		patch := func(ctx context.Context) {
			_, _ = Patch(ctx, New(Options{}), answer, version("1"), Spec, []Op{{Op: "add", Path: "/data/key", Value: "hunter2"}})
		}
		want := `"Write" verb="patch" kind="Secret" object="system/cert" subresource="" result="` + result + `"`
		if got := logged(2, patch); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if got := logged(1, patch); got != "" {
			t.Errorf("below -v=2, got %s", got)
		}
	}
}

func TestACreateWithoutAReplyIsLogged(t *testing.T) {
	got := logged(2, func(ctx context.Context) {
		_, _ = Create(ctx, New(Options{Until: time.Now}), func(context.Context, metav1.CreateOptions) (*unstructured.Unstructured, error) {
			return nil, errors.New("a request was sent")
		})
	})
	if !strings.HasPrefix(got, `"Write" verb="create"`) || !strings.HasSuffix(got, `result="NotSent"`) {
		t.Errorf("got %s", got)
	}
}

func TestAPodGroupIsLoggedUnderItsOwnName(t *testing.T) {
	wl := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{
		Namespace: "team", Name: "group", Annotations: map[string]string{workload.GroupAnnotation: "true"},
		OwnerReferences: []metav1.OwnerReference{{Kind: "Pod", Name: "member"}},
	}}
	if got, want := logged(0, func(ctx context.Context) { logRemoval(ctx, wl) }), `"Workload deleted" job="team/group" kind="Pod"`; !strings.HasPrefix(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
}
