package workload

import (
	"fmt"
	"strings"
	"testing"
)

func TestLengthsOfTimeAsUsersTypeThem(t *testing.T) {
	for text, want := range map[string]int32{
		"3600": 3600, "007": 7, "4h": 14400, "1h30m": 5400, "1.5h": 5400, "2147483647": 2147483647,
		"": 0, "0": 0, "-5": 0, "1.5": 0, "2d": 0, "4H": 0, "500ms": 0, "1.5s": 0, "2147483648": 0, "99999999999999999999": 0,
	} {
		if got, err := ParseSeconds(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %d seconds (%v), want %d", text, got, err, want)
		}
	}
}

func TestDependenciesAsUsersTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"job/a,rayjob/b":                 "[job/a rayjob/b] <nil>",
		" Job/a ,\r\n jobs.batch/b, c\n": "[job/a jobs.batch/b job/c] <nil>",
		"other/job/a":                    `has the item "other/job/a"`,
		"job/a;job/b":                    "each must name a job",
		"job/":                           "each must name a job",
		strings.Repeat("job/a,", 65):     "at most 64 jobs",
	} {
		if got := fmt.Sprintln(DependenciesIn(map[string]string{AfterAnnotation: text})); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %q", text, got, want)
		}
	}
}
