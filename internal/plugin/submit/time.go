package submit

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/workload"
)

var (
	// Slurm's forms are D-H, D-H:M, D-H:M:S and H:M:S. Its M:S is left out, since others would read that as hours and minutes.
	slurmDays  = regexp.MustCompile(`^(\d{1,5})-(\d+)(?::(\d\d?)(?::(\d\d?))?)?$`)
	slurmClock = regexp.MustCompile(`^\d+:\d\d:\d\d$`)
	withDays   = regexp.MustCompile(`^(\d{1,5})d(\d.*)?$`)
)

// ParseTime reads a length of time as people type it, and returns its seconds. It refuses a number without a unit, which means
// seconds to Kubernetes and minutes to Slurm.
func ParseTime(text string) (int32, error) {
	if slurmClock.MatchString(text) {
		text = "0-" + text
	}
	if parts := slurmDays.FindStringSubmatch(text); parts != nil {
		text = fmt.Sprintf("%sd%sh%sm%ss", parts[1], parts[2], cmp.Or(parts[3], "0"), cmp.Or(parts[4], "0"))
	}
	if parts := withDays.FindStringSubmatch(text); parts != nil {
		days, _ := strconv.Atoi(parts[1]) // It has at most five digits.
		text = fmt.Sprintf("%dh%s", 24*days, parts[2])
	}
	_, noUnit := time.ParseDuration(text)
	seconds, err := workload.ParseSeconds(text)
	if err != nil || noUnit != nil {
		return 0, errors.New("must be a length with its unit, from 1s to 24855d, such as 90m, 4h, 1d12h or 1-12:00:00")
	}
	return seconds, nil
}
