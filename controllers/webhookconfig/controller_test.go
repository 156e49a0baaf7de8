package webhookconfig

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

func TestANamespaceStaysMatchedForAWhileWithoutADefaultQueue(t *testing.T) {
	now, last := time.Unix(1000, 0), matching{namespaces: []string{"a"}}
	for _, step := range []struct {
		name              string
		after             time.Duration
		withDefault, want []string
		recheckAfter      time.Duration
	}{
		{"a's queue is not stored yet", 0, nil, []string{"a"}, gracePeriod},
		{"both have one", 10 * time.Second, []string{"a", "b"}, []string{"a", "b"}, 0},
		{"a's is deleted, which starts a new grace period", 10 * time.Second, []string{"b"}, []string{"a", "b"}, gracePeriod},
		{"b's is deleted", 10 * time.Second, nil, []string{"a", "b"}, 5 * time.Second},
		{"a's grace period ends", 5 * time.Second, nil, []string{"b"}, 10 * time.Second},
		{"b's grace period ends", 10 * time.Second, nil, nil, 0},
	} {
		now = now.Add(step.after)
		last = namespacesToMatch(last.namespaces, sets.New(step.withDefault...), last.missingSince, now)
		if got := slices.Sorted(slices.Values(last.namespaces)); !slices.Equal(got, step.want) || last.recheckAfter != step.recheckAfter {
			t.Errorf("%s: got %v and a recheck after %s, want %v and %s", step.name, got, last.recheckAfter, step.want, step.recheckAfter)
		}
	}
}
