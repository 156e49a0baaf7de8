package cli

import (
	"strings"
	"testing"
)

func TestTheBackfillExampleLetsOnlyTheShortJobPass(t *testing.T) {
	const folder = examples + "planning/"
	got := run(t, "", "simulate", "-o", "json", "-f", folder+"backfill.yaml", "-f", folder+"running.yaml", "-f", folder+"passing.yaml")
	expect(t, got.outcomes(t), []string{"job/pretrain Starts", "job/wide Waits", "job/slow Waits", "job/quick Starts"})
}

// A reader applies one page's examples after another's, and a LocalQueue or Job of the same name would be refused.
func TestTheExamplesOfOneClusterHaveNamesOfTheirOwn(t *testing.T) {
	args := []string{"simulate"}
	for _, name := range []string{"", "planning", "pods", "sharing", "lifecycle/admission-check.yaml", "lifecycle/time-limit.yaml"} {
		args = append(args, "-f", examples+name)
	}
	if got := run(t, "", append(args, "-o", "json")...); len(got.report(t).Jobs) == 0 || strings.Contains(got.out, "DuplicateObject") {
		t.Errorf("want jobs, and no object twice:\n%s", got.out)
	}
}
