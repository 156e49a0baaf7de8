package client

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/ledgerreader"
	"github.com/sluice/sluice/internal/ledger"
)

// HistoryQuery selects ended jobs.
type HistoryQuery struct {
	ledgerreader.Query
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

// ReadHistory needs only the right to list UsageLedgers and UsagePages in the query's namespace.
func ReadHistory(ctx context.Context, client versioned.Interface, q HistoryQuery) (*History, error) {
	all, err := ledgerreader.Records(ctx, client, q.Query)
	if err != nil {
		return nil, err
	}
	history := new(History)
	if q.Limit > 0 && len(all) > q.Limit {
		history.Omitted = len(all) - q.Limit
	}
	history.Items = make([]api.EndedJob, 0, len(all)-history.Omitted)
	for _, job := range all[history.Omitted:] {
		history.Items = append(history.Items, endedJob(job.Queue, job.Record))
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

func finishedJob(ended *api.EndedJob) api.Job {
	return api.Job{
		Object: ended.Object, Workload: ended.Workload, User: ended.User, LocalQueue: ended.LocalQueue, ClusterQueue: ended.ClusterQueue,
		Priority: &ended.Priority, Flavors: ended.Flavors, State: api.Finished, Cause: ended.Message, QueuedAt: api.TimeOrNil(ended.QueuedAt), Start: api.TimeOrNil(ended.Start),
	}
}

// WhyGone explains the latest job of that name from the history. It returns nil if there is none.
func (c *Client) WhyGone(ctx context.Context, namespace, kind, name string) (*api.Why, error) {
	history, err := ReadHistory(ctx, c.Sluice, HistoryQuery{Query: ledgerreader.Query{Namespace: namespace, Type: kind, Name: name}, Limit: 1})
	if err != nil || len(history.Items) == 0 {
		return nil, err
	}
	ended := &history.Items[0]
	why := &api.Why{Basis: api.Basis{Time: metav1.Now()}, Ended: ended, Job: finishedJob(ended)}
	if history.Omitted > 0 {
		why.Notes = append(why.Notes, fmt.Sprintf("This is the latest of %d records of that name, which kubectl sluice history %s lists", history.Omitted+1, name))
	}
	return why, nil
}
