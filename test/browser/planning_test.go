//go:build browser

package browser_test

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/test/integration/harness"
)

func inHours(hours int) string {
	return time.Now().Add(time.Duration(hours) * time.Hour).UTC().Format(time.RFC3339)
}

func (l lab) planOverride() {
	l.apply(fmt.Sprintf(`{apiVersion: sluice.dev/v1alpha1, kind: QuotaOverride, metadata: {name: deadline},
  spec: {from: %q, until: %q, quotas: [{clusterQueue: vision, flavor: standard, resource: cpu, nominalQuota: 128}]}}`, inHours(4), inHours(72)))
}

func (l lab) usersAndBudgetsAreSummed() {
	l.open("admin")
	l.Click("nav a", "Users")
	l.WantOnly(".list a", "user-a", "pipeline", "pipeline", "user-b", "user-c", "user-c")
	l.Want(".list-row:has(.full)", "user-a in vision 2 of 2 0 of 50 – 16 of 64 gpu 48 cpu", "of 100 gpu hours this year")
	l.Want(".list-row", "user-c in vision 0 of 2 2 of 50 – 0 of 64 gpu –")
	l.Want(".list-row", "user-c in ranking 1 0 – 4 gpu 12 cpu –")
	l.Photograph("users")
	l.Click(".list a", "user-a")
	l.WantOnly(".list .user", "user-a", "user-a")

	// The limits of these two jobs come to 63 hours, each of which is spent or committed. A new year takes some of them.
	l.WantOnly("[data-key=Budgets] td:first-child", "user-a User", "The whole queue")
	if now := time.Now().UTC(); now.Add(-time.Hour).Year() == now.Add(6*time.Hour).Year() {
		l.Until(`Math.abs(parseFloat(document.querySelector('[data-key=Budgets] td:nth-child(6)').innerText) - 37) < 2`)
	}
}

func (l lab) reservationIsOnItsOwnTimeline() {
	l.apply(fmt.Sprintf(`{apiVersion: sluice.dev/v1alpha1, kind: NodeReservation, metadata: {name: repair},
  spec: {from: %q, until: %q, nodeSelector: {matchLabels: {%s: r1}}}}`, inHours(2), inHours(6), harness.Rack))
	l.Visit("/queues/" + l.Name("racked"))
	l.Want(".lane:has(.reserved)", "repair for maintenance", "begins in ")
	l.WantOnly(".lane:has(.overridden)")
	l.Photograph("reservation")
	l.Visit("/queues/vision")
	l.Want(".lane", "deadline")
	l.WantOnly(".lane:has(.reserved)")
}
