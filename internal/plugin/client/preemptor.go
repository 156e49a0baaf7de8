package client

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/ledgerreader"
	"github.com/sluice/sluice/internal/workload"
)

// recordedPreemptor looks in the history for the job that last preempted wl. It looks in all namespaces if the user may, and else in
// that of wl. It returns nil if it finds no record or may read none.
func (c *Client) recordedPreemptor(ctx context.Context, wl *kueue.Workload) *api.Job {
	uid := cause.Preemptor(workload.Condition(wl, workload.Preempted))
	if uid == "" {
		return nil
	}
	query := HistoryQuery{Query: ledgerreader.Query{ID: string(uid), Since: wl.CreationTimestamp.Time}}
	history, err := ReadHistory(ctx, c.Sluice, query)
	if apierrors.IsForbidden(err) {
		query.Namespace = wl.Namespace
		history, err = ReadHistory(ctx, c.Sluice, query)
	}
	if err != nil || len(history.Items) == 0 {
		return nil
	}
	return new(finishedJob(&history.Items[0]))
}
