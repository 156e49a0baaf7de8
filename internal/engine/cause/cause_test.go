package cause

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/workload"
)

func shortOf(resources ...corev1.ResourceName) *Cause {
	spot := Flavor{Name: "spot", Problem: AffinityMismatch}
	plain := Flavor{Name: "plain"}
	for _, name := range resources {
		plain.Short = append(plain.Short, Amounts{Resource: name, Needed: quota.AmountOf(name, resource.MustParse("2"))})
	}
	return New(Quota, "main", Shortage{Flavors: []Flavor{plain, spot}})
}

func TestAStoredCauseIsKeptWhileAllThatItSaysIsTrue(t *testing.T) {
	const (
		opening = `Waiting for quota in ClusterQueue "main": flavor "plain" `
		cpu     = "has too little cpu free (2 needed)"
		gpu     = "has too little gpu free (2 needed)"
		spot    = `; flavor "spot" does not match the pods' node affinity`
		slot    = "; it is next, and later jobs may not delay it (backfill)"
	)
	for name, test := range map[string]struct {
		stored string
		now    *Cause
		want   bool
	}{
		"the same":                {opening + cpu + " and " + gpu + spot, shortOf("cpu", "gpu"), true},
		"a further shortage":      {opening + gpu + spot, shortOf("cpu", "gpu"), true},
		"a shortage has ended":    {opening + cpu + " and " + gpu + spot, shortOf("gpu"), false},
		"another shortage":        {opening + cpu + spot, shortOf("gpu"), false},
		"another amount":          {opening + "has too little cpu free (3 needed)" + spot, shortOf("cpu"), false},
		"a further flavor":        {opening + cpu, shortOf("cpu"), false},
		"another queue":           {strings.Replace(opening, "main", "old", 1) + cpu + spot, shortOf("cpu"), false},
		"it keeps its slot":       {opening + cpu + spot + slot, shortOf("cpu", "gpu").WithSlot(), true},
		"it has lost its slot":    {opening + cpu + spot + slot, shortOf("cpu"), false},
		"another program's words": {"couldn't assign flavors", shortOf("cpu"), false},
	} {
		if got := test.now.Covers(&metav1.Condition{Reason: workload.ReasonPending, Message: test.stored}); got != test.want {
			t.Errorf("%s: %q covers %q: %v", name, test.now.Message(), test.stored, got)
		}
	}
}

func TestAStoredCauseIsReadBackAsItsKind(t *testing.T) {
	for want, c := range map[Kind]*Cause{
		Quota: shortOf("cpu"), Nodes: New(Nodes, "main", VictimsWithinMinRunTime{}), Turn: AwaitsTurn("main", []string{"cpu"}),
		OtherPodsNotReady: AdmissionBlocked, Other: NotActive,
	} {
		got := Read(&metav1.Condition{Reason: c.Reason(), Message: c.Message()})
		if got.Kind != want || got.ClusterQueue != c.ClusterQueue || !got.Equal(c) {
			t.Errorf("%q was read as %s in %q, want %s", c.Message(), got.Kind, got.ClusterQueue, want)
		}
	}
}

func TestWhatTheLastReleaseStoredIsNotWrittenAgain(t *testing.T) {
	const (
		opening = `Waiting for quota in ClusterQueue "main": `
		delay   = " (backfill), which this one could delay: it may run for 1h0m0s"
	)
	hour, capped := Length{RunTime: time.Hour}, CapReached{LocalQueue: "team", Amounts: Amounts{Resource: "gpu", Needed: quota.AmountOf("gpu", resource.MustParse("1"))}}
	grounds := Grounds{Backfill: true, Rules: []Fact{capped}}
	for _, test := range []struct {
		stored string
		now    *Cause
		mayLag bool
	}{
		{opening + "the free quota is kept for an earlier Workload" + delay, New(Quota, "main", WouldDelaySlot{Length: hour}), true},
		{opening + `what it could borrow is kept for a Workload in ClusterQueue "a"` + delay, New(Quota, "main", WouldDelaySlot{OtherQueue: "a", Length: hour}), true},
		{opening + `its QueuePolicy lets LocalQueue "team" hold at most 0 gpu (1 needed), and others must end first`, New(Quota, "main", capped), true},
		{shortOf("cpu").Message() + "; it holds a place, so later Workloads start only if they do not delay it (backfill)", shortOf("cpu", "gpu").WithSlot(), false},
		{`Quota in ClusterQueue "main" is held for this Workload until the preempted ones have stopped`, AwaitsVictims("main"), true},
	} {
		stored := &metav1.Condition{Reason: workload.ReasonPending, Message: test.stored}
		if !test.now.Covers(stored) || grounds.Support(Read(stored)) != test.mayLag {
			t.Errorf("%q is not taken for %q", test.stored, test.now.Message())
		}
	}
}
