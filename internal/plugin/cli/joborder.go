package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/jsonpath"

	"github.com/sluice/sluice/internal/explain/api"
)

type jobOrder func(a, b api.Job) int

func by[K cmp.Ordered](key func(api.Job) K) jobOrder {
	return func(a, b api.Job) int { return cmp.Compare(key(a), key(b)) }
}

// jobOrders has the columns that --sort-by takes. What is not known comes last.
func jobOrders(now time.Time) map[string]jobOrder {
	name := by(func(j api.Job) string { return j.Name })
	return map[string]jobOrder{
		"name":      name,
		"job":       name,
		"namespace": by(func(j api.Job) string { return j.Namespace }),
		"queue":     by(func(j api.Job) string { return j.LocalQueue }),
		"user":      by(func(j api.Job) string { return j.User }),
		"state":     by(func(j api.Job) int { return slices.Index(listedStates, stateOf(j)) }),
		"reason":    by(func(j api.Job) string { return j.Reason }),
		"position":  by(func(j api.Job) int { return cmp.Or(j.Position, math.MaxInt) }),
		"priority":  by(func(j api.Job) int64 { return -int64(*cmp.Or(j.Priority, new(int32))) }),
		"wait":      by(func(j api.Job) time.Duration { return -waitOf(j, now) }),
		"start": by(func(j api.Job) int64 {
			if start := cmp.Or(j.EstimatedStart, j.Start); start != nil {
				return start.Unix()
			}
			return math.MaxInt64
		}),
	}
}

func sortKeys() []string { return slices.Sorted(maps.Keys(jobOrders(time.Time{}))) }

// sortJobs sorts by a column, or else by a JSONPath into each job. As in kubectl, a path needs no braces and no leading dot.
func sortJobs(jobs []api.Job, key string) error {
	if order := jobOrders(time.Now())[strings.ToLower(key)]; order != nil {
		slices.SortStableFunc(jobs, order)
		return nil
	}
	text, path := strings.TrimPrefix(strings.Trim(key, "{}"), "."), jsonpath.New("sort").AllowMissingKeys(true)
	if err := path.Parse("{." + text + "}"); err != nil {
		return fmt.Errorf("--sort-by %q: %w", key, err)
	}
	if !beginsWithJobField(text) {
		return fmt.Errorf("--sort-by %q is none of %s, and no path into an item of -o json, such as .job.name or .queuedAt", key, strings.Join(sortKeys(), ", "))
	}
	type keyed struct {
		job api.Job
		sortValue
	}
	all := make([]keyed, len(jobs))
	for i := range jobs {
		value, err := valueAt(path, &jobs[i])
		if err != nil {
			return fmt.Errorf("--sort-by %q: %w", key, err)
		}
		all[i] = keyed{jobs[i], value}
	}
	slices.SortStableFunc(all, func(a, b keyed) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.text, b.text))
	})
	for i := range all {
		jobs[i] = all[i].job
	}
	return nil
}

// beginsWithJobField tells a misspelt path from one whose field just happens to be absent from every job in the list.
func beginsWithJobField(path string) bool {
	first := path[:strings.IndexAny(path+".", ".[")]
	for field := range reflect.TypeFor[api.Job]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == first {
			return true
		}
	}
	return false
}

// sortValue puts numbers and quantities first, then texts, and last what is absent. Times are texts, which sort rightly in UTC.
type sortValue struct {
	number float64
	text   string
}

func valueAt(path *jsonpath.JSONPath, job *api.Job) (sortValue, error) {
	absent := sortValue{number: math.Inf(1)}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
	if err != nil {
		return absent, err
	}
	found, err := path.FindResults(object)
	if err != nil || len(found) == 0 || len(found[0]) == 0 {
		return absent, err
	}
	text := fmt.Sprint(found[0][0].Interface())
	if quantity, err := resource.ParseQuantity(text); err == nil && strings.ContainsAny(text, "0123456789") {
		return sortValue{number: quantity.AsApproximateFloat64()}, nil
	}
	return sortValue{number: math.MaxFloat64, text: text}, nil
}
