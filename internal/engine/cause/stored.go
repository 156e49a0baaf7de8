package cause

import (
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/workload"
)

// A Workload stores its cause as the reason and message of a condition, which is all that a new leader or a later release
// finds. This file is the only code that looks inside such a message.

// Read returns the cause that a stored condition states, or nil for a nil condition. It recognises the kinds that end by
// themselves and turn into each other, and those that a job's controller states. All others are of the kind Other.
func Read(stored *metav1.Condition) *Cause {
	if stored == nil {
		return nil
	}
	c := &Cause{Kind: Other, reason: stored.Reason, message: stored.Message}
	switch {
	case workload.CoarseReason(stored.Reason) == workload.ReasonWaiting:
		c.Kind = OtherPodsNotReady
	case stored.Reason == workload.ReasonOnHold:
		c.Kind = KeptOut
		if strings.HasPrefix(stored.Message, workload.HoldNoteOpening) || strings.HasPrefix(stored.Message, workload.PlainHoldOpening) {
			c.Kind = Held
		}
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

var preemptorUID = regexp.MustCompile(`\(UID ([^)]+)\)`)

// Preemptor returns the UID of the Workload for which a stored Preempted condition was last true, or "". A victim keeps nothing else of
// its preemptor, whose name its readers may not know.
func Preemptor(stored *metav1.Condition) types.UID {
	if stored != nil {
		if match := preemptorUID.FindStringSubmatch(stored.Message); match != nil {
			return types.UID(match[1])
		}
	}
	return ""
}

// inPresentWords rewords what an earlier release has stored, so that an upgrade need not write the same cause again.
var inPresentWords = strings.NewReplacer(
	"it holds a place, so later Workloads start only if they do not delay it (backfill)", slotNote,
	"the free quota is kept for an earlier Workload", "it could delay an earlier job",
	"the free nodes are kept for an earlier Workload", "it could delay an earlier job",
	"what it could borrow is kept for a Workload", "it could delay a job",
	"the free nodes are kept for a Workload", "it could delay a job",
	"which this one could delay: it", "because it",
	"is held for this Workload until", "is kept for this job until",
	`" hold at most `, `" use at most `,
).Replace

// Covers reports whether a stored condition is still true while c is the cause: it states c, or c without some of its
// shortages. Such a condition is kept, or a resource that is short on and off would cost a write for every waiting
// Workload each time.
func (c *Cause) Covers(stored *metav1.Condition) bool {
	if stored == nil || stored.Reason != c.reason {
		return false
	}
	if stored.Message == c.message {
		return true
	}
	message := inPresentWords(stored.Message)
	shortage, isShortage := c.Fact.(Shortage)
	if len(message) >= len(c.message) || !isShortage || shortage.Ever {
		return message == c.message
	}
	shortage.Flavors = slices.Clone(shortage.Flavors)
	for i, flavor := range shortage.Flavors {
		_, clause, _ := strings.Cut(message, flavor.subject())
		clause, _, _ = strings.Cut(clause, betweenFlavors)
		shortage.Flavors[i].Short = slices.DeleteFunc(slices.Clone(flavor.Short), func(a Amounts) bool { return !strings.Contains(clause, a.tooLittleFree()) })
	}
	return message == c.withFact(shortage).message
}

// Grounds are all that some Workloads could come to wait for, as their queue is set up now.
type Grounds struct {
	Flavors []string
	// Rules has what each cap and budget would say if it were used up.
	Rules        []Fact
	Reservations []Reservation

	Backfill, MinRunTime, BlockAdmission bool
}

var namedFlavor = regexp.MustCompile(`flavor "([^"]+)"`)

// Support reports whether a stored cause that ends by itself could be true again. It cannot if it names a limit that has been changed or removed.
func (g Grounds) Support(stored *Cause) bool {
	message := inPresentWords(stored.message)
	says := func(text string) bool { return strings.Contains(message, text) }
	switch {
	case stored.Is(OtherPodsNotReady):
		return g.BlockAdmission
	case says(slotNote), says(overrideClosing):
		// These are never among the causes that a line goes back and forth between.
		return false
	case stored.Is(Budget), says(capOpening):
		return slices.ContainsFunc(g.Rules, func(fact Fact) bool { return says(fact.text()) })
	case says(reservedOpening):
		return slices.ContainsFunc(g.Reservations, func(r Reservation) bool { return says(r.String()) })
	case says(backfillMark):
		return g.Backfill
	case says(VictimsWithinMinRunTime{}.text()):
		return g.MinRunTime
	}
	return !slices.ContainsFunc(namedFlavor.FindAllStringSubmatch(message, -1), func(match []string) bool { return !slices.Contains(g.Flavors, match[1]) })
}
