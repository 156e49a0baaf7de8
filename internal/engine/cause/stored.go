package cause

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/workload"
)

// A Workload stores its cause as the reason and message of a condition, which is all that a new leader or a later release
// finds. This file is the only code that looks inside such a message.

// Read returns the cause that a stored condition states, or nil for a nil condition. It recognises the kinds that end by
// themselves and turn into each other. All others are of the kind Other.
func Read(stored *metav1.Condition) *Cause {
	if stored == nil {
		return nil
	}
	c := &Cause{Kind: Other, reason: stored.Reason, message: stored.Message}
	switch {
	case stored.Reason == workload.ReasonWaiting:
		c.Kind = OtherPodsNotReady
	case strings.HasPrefix(stored.Message, quotaOpening):
		c.Kind, c.ClusterQueue = Quota, firstQuoted(stored.Message)
	case strings.HasPrefix(stored.Message, nodesOpening):
		c.Kind, c.ClusterQueue = Nodes, firstQuoted(stored.Message)
	case strings.HasPrefix(stored.Message, budgetOpening):
		c.Kind, c.ClusterQueue = Budget, firstQuoted(stored.Message)
	case strings.HasPrefix(stored.Message, turnOpening):
		c.Kind = Turn
	}
	return c
}

func firstQuoted(message string) string {
	_, rest, _ := strings.Cut(message, `"`)
	name, _, _ := strings.Cut(rest, `"`)
	return name
}

// Covers reports whether a stored condition is still true while c is the cause: it states c, or c without some of its
// shortages. Such a condition is kept, or a resource that is short on and off would cost a write for every waiting
// Workload each time.
func (c *Cause) Covers(stored *metav1.Condition) bool {
	if stored == nil || stored.Reason != c.reason {
		return false
	}
	shortage, isShortage := c.Fact.(Shortage)
	if len(stored.Message) >= len(c.message) || !isShortage || shortage.Ever {
		return stored.Message == c.message
	}
	shortage.Flavors = slices.Clone(shortage.Flavors)
	for i, flavor := range shortage.Flavors {
		_, clause, _ := strings.Cut(stored.Message, flavor.subject())
		clause, _, _ = strings.Cut(clause, betweenFlavors)
		shortage.Flavors[i].Short = slices.DeleteFunc(slices.Clone(flavor.Short), func(a Amounts) bool { return !strings.Contains(clause, a.tooLittleFree()) })
	}
	return stored.Message == New(c.Kind, c.ClusterQueue, shortage).message+c.note
}
