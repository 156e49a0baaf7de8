package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/ledger"
)

// HistoryQuery selects ended jobs. An empty field selects all.
type HistoryQuery struct {
	Namespace, Queue string
	// Since and Until bound when they ended.
	Since, Until time.Time
	// Type is a kind as kubectl takes it, such as job or rayjobs.ray.io.
	Type, Name string
	User       string
	Outcomes   []ledger.Outcome
	// Limit keeps only the latest.
	Limit int
}

// History is the answer to a HistoryQuery.
type History struct {
	// Items are in the order of their ends.
	Items []api.EndedJob `json:"items"`
	// Omitted counts the earlier jobs beyond the limit.
	Omitted int `json:"omitted,omitempty"`
}

// shortTypes are the short names of the kinds that have one.
var shortTypes = map[string]string{"po": "pod", "sts": "statefulset", "wl": "workload", "kwl": "workload", "lws": "leaderworkerset", "aw": "appwrapper"}

func isType(given, kind string) bool {
	given, _, _ = strings.Cut(strings.ToLower(given), ".")
	plural, singular := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	return given == plural.Resource || cmp.Or(shortTypes[given], given) == singular.Resource
}

func (q *HistoryQuery) selects(r *ledger.Record) bool {
	named := q.Name == "" || r.Name == q.Name && (q.Type == "" || isType(q.Type, r.Kind)) || r.Workload == q.Name && isType(q.Type, "Workload")
	return named && r.End >= q.Since.Unix() && (q.Until.IsZero() || r.End < q.Until.Unix()) &&
		(q.User == "" || r.User == q.User) && (len(q.Outcomes) == 0 || slices.Contains(q.Outcomes, r.Outcome))
}

// ReadHistory needs only the right to list UsageLedgers and UsagePages in the query's namespace.
func ReadHistory(ctx context.Context, client versioned.Interface, q HistoryQuery) (*History, error) {
	ledgers, err := listLedgers(ctx, client, q.Namespace, q.Queue)
	if err != nil {
		return nil, err
	}
	recents, err := decodeEach(ledgers, ledger.RecentOf)
	if err != nil {
		return nil, err
	}
	pages, contents, err := readPages[[]ledger.Record](ctx, client, q.Namespace, ledger.Jobs, interval{q.Since, q.Until}, func(page *sluice.UsagePage) bool {
		return q.Queue == "" || page.LocalQueue == q.Queue
	})
	if err != nil {
		return nil, err
	}
	type recordKey struct {
		queue types.NamespacedName
		id    string
	}
	type found struct {
		queue types.NamespacedName
		*ledger.Record
	}
	var all []found
	index := map[recordKey]int{}
	add := func(queue types.NamespacedName, records []ledger.Record) {
		for i := range records {
			r := &records[i]
			if !q.selects(r) {
				continue
			}
			// Of two records of one job, the second may lack runs that the first has taken from the ledger.
			if at, twice := index[recordKey{queue, r.ID}]; !twice {
				index[recordKey{queue, r.ID}], all = len(all), append(all, found{queue, r})
			} else if r.RunSeconds > all[at].RunSeconds {
				all[at].Record = r
			}
		}
	}
	for i, records := range contents {
		add(queueOf(&pages[i]), records)
	}
	for i, recent := range recents {
		add(types.NamespacedName{Namespace: ledgers[i].Namespace, Name: ledgers[i].Name}, recent.Jobs)
	}
	slices.SortFunc(all, func(a, b found) int {
		if a.End != b.End {
			return cmp.Compare(a.End, b.End)
		}
		return cmp.Or(cmp.Compare(a.QueuedAt, b.QueuedAt), cmp.Compare(a.queue.Namespace, b.queue.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	history := new(History)
	if q.Limit > 0 && len(all) > q.Limit {
		history.Omitted = len(all) - q.Limit
	}
	history.Items = make([]api.EndedJob, 0, len(all)-history.Omitted)
	for _, job := range all[history.Omitted:] {
		history.Items = append(history.Items, endedJob(job.queue, job.Record))
	}
	return history, nil
}

func endedJob(queue types.NamespacedName, r *ledger.Record) api.EndedJob {
	job := api.EndedJob{
		Object:   api.Object{APIVersion: r.APIVersion, Kind: r.Kind, Namespace: queue.Namespace, Name: r.Name, Part: r.Part},
		Workload: r.Workload, User: r.User, LocalQueue: queue.Name, ClusterQueue: r.ClusterQueue, Priority: r.Priority, Flavors: r.Flavors,
		Outcome: string(r.Outcome), Message: r.Message, QueuedAt: time.Unix(r.QueuedAt, 0).UTC(), End: time.Unix(r.End, 0).UTC(),
		WaitSeconds: r.WaitSeconds(), RunSeconds: r.RunSeconds, Runs: r.Runs, Evictions: r.Evictions, ResourceHours: r.Used.Hours(),
	}
	if r.Start != 0 {
		job.Start = time.Unix(r.Start, 0).UTC()
	}
	return job
}

// WhyGone explains the latest job of that name from the history. It returns nil if there is none.
func (c *Client) WhyGone(ctx context.Context, namespace, kind, name string) (*api.Why, error) {
	history, err := ReadHistory(ctx, c.Sluice, HistoryQuery{Namespace: namespace, Type: kind, Name: name, Limit: 1})
	if err != nil || len(history.Items) == 0 {
		return nil, err
	}
	ended := &history.Items[0]
	why := &api.Why{Basis: api.Basis{Time: metav1.Now()}, Ended: ended, Job: api.Job{
		Object: ended.Object, Workload: ended.Workload, User: ended.User, LocalQueue: ended.LocalQueue, ClusterQueue: ended.ClusterQueue,
		Priority: &ended.Priority, Flavors: ended.Flavors, State: api.Finished, Cause: ended.Message, QueuedAt: api.TimeOrNil(ended.QueuedAt), Start: api.TimeOrNil(ended.Start),
	}}
	if history.Omitted > 0 {
		why.Notes = append(why.Notes, fmt.Sprintf("This is the latest of %d records of that name, which kubectl sluice history %s lists", history.Omitted+1, name))
	}
	return why, nil
}
