// Package ledger is the stored format of what a UsageLedger and its UsagePages have in gzip: spending for budgets, usage by day
// and user, and the history of ended jobs. The usage controller writes it, and the engine and the plugin read it.
package ledger

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/kube/packed"
)

// Sums are amounts times seconds, by resource. The amounts are those of package quota, so cpu is in millicores. That makes
// every sum a whole number, which adds up exactly.
type Sums map[corev1.ResourceName]float64

// Add adds other, and allocates s if need be.
func (s *Sums) Add(other Sums) {
	if *s == nil {
		*s = Sums{}
	}
	for name, sum := range other {
		(*s)[name] += sum
	}
}

// Less returns what s has beyond a part of it. It leaves out the traces that rounding leaves of very large sums.
func (s Sums) Less(part Sums) Sums {
	rest := Sums{}
	for name, sum := range s {
		if left := sum - part[name]; left > sum*1e-12 {
			rest[name] = left
		}
	}
	return rest
}

// Hours returns the sums as resource-hours.
func (s Sums) Hours() map[corev1.ResourceName]float64 {
	hours := make(map[corev1.ResourceName]float64, len(s))
	for name, sum := range s {
		hours[name] = sum / OneHour(name)
	}
	return hours
}

// OneHour is the sum of one resource-hour: a core or a piece, or a GiB of a resource that counts bytes, for an hour.
func OneHour(name corev1.ResourceName) float64 {
	if quota.CountsBytes(name) {
		return time.Hour.Seconds() * (1 << 30)
	}
	return time.Hour.Seconds() * perUnit(name)
}

func perUnit(name corev1.ResourceName) float64 {
	return float64(quota.AmountOf(name, *resource.NewQuantity(1, resource.DecimalSI)))
}

// SumsOf converts one of a ledger's monthly entries.
func SumsOf(entry sluice.UsageEntry) Sums {
	sums := make(Sums, len(entry.ResourceSeconds))
	for name, seconds := range entry.ResourceSeconds {
		sums[name] = math.Round(seconds.AsApproximateFloat64() * perUnit(name))
	}
	return sums
}

// Recent is the field of that name of a UsageLedger.
type Recent struct {
	// Days and Jobs are those that are in no page yet.
	Days []Day    `json:"days,omitempty"`
	Jobs []Record `json:"jobs,omitempty"`
	// Series tells the pages of days from those of an earlier ledger of the same name. Only those with a number below DayPages
	// count: a page is made before its days leave the ledger.
	Series   int64 `json:"series,omitempty"`
	DayPages int   `json:"dayPages,omitempty"`
	// Unfinished and Recorded are by the ID of a Record.
	Unfinished map[string]*Unfinished `json:"unfinished,omitempty"`
	Recorded   map[string]Recorded    `json:"recorded,omitempty"`
}

// RecentOf decodes that field.
func RecentOf(stored *sluice.UsageLedger) (recent Recent, _ error) {
	err := ReadRecent(stored, func(text []byte) error { return json.Unmarshal(text, &recent) })
	return recent, err
}

// ReadRecent calls read with the JSON of that field, if there is any, for a reader that needs only a part of it.
func ReadRecent(stored *sluice.UsageLedger, read func(text []byte) error) error {
	if err := packed.Read(stored.Recent, read); err != nil {
		return fmt.Errorf("UsageLedger %s/%s is damaged in the field recent: %w", stored.Namespace, stored.Name, err)
	}
	return nil
}

// Day is what one user has used of one flavor on one day.
type Day struct {
	DayKey
	Used Sums `json:"used"`
}

// DayKey tells the Days of a LocalQueue apart. The cohort is the one that the ClusterQueue was in.
type DayKey struct {
	// Day is a date in UTC, such as 2026-01-31.
	Day          string `json:"day"`
	ClusterQueue string `json:"clusterQueue"`
	Cohort       string `json:"cohort,omitempty"`
	Flavor       string `json:"flavor"`
	User         string `json:"user,omitempty"`
}

// Month returns the month of the day, as a ledger's entries name it.
func (k DayKey) Month() string { return k.Day[:min(len(k.Day), len(sluice.UsageMonthLayout))] }
