package cli

import (
	"strings"
	"testing"
)

func TestV1beta1FilesAreSimulatedWithAWarning(t *testing.T) {
	files := queues(clusterQueue("cohort: all, namespaceSelector: {}, flavorFungibility: {whenCanBorrow: Borrow}, "+quotas),
		ours("ClusterQueue", "lender", "spec: {cohort: all, namespaceSelector: {}, "+quotas+"}"), job("borrower", inMain, "cpu: 4"))
	got := simulateText(t, []string{strings.ReplaceAll(strings.Join(files, "\n---\n"), "v1beta2", "v1beta1")}, "-o", "json")
	want := simulateText(t, queues(job("borrower", inMain, "cpu: 1")), "-o", "json")
	expect(t, got.outcomes(t), want.outcomes(t))
	expect(t, got.report(t).Warnings[0].Code, "OldVersion")
}
