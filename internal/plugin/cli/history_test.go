package cli

import (
	"testing"
	"time"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"36h": "2026-03-09T00:00:00Z", "7d": "2026-03-03T12:00:00Z", "1h30m": "2026-03-10T10:30:00Z", "2026-01-15": "2026-01-15T00:00:00Z",
		"2026-01-15T08:00:00+02:00": "2026-01-15T06:00:00Z", "7": "", "-1h": "", "yesterday": "", "01/02/2026": "",
	} {
		if got, err := momentOf("--since", text, now); timestamp(got.UTC()) != want || (err != nil) != (want == "") {
			t.Errorf("%s is %v and %v, want %q", text, got, err, want)
		}
	}
}
