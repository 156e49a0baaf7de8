package dashboard

import (
	"context"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sluice/sluice/internal/plugin/client"
)

// usageView is the data of the page for usage. Its items are by month, LocalQueue and flavor.
type usageView struct {
	*client.UsageReport
	// LastMonth is the period's last month with usage, and Days has that month by day and namespace.
	LastMonth string             `json:"lastMonth,omitempty"`
	Days      []client.UsageItem `json:"days,omitempty"`
	// DaysUnread says why the days could not be read. The months are useful without them.
	DaysUnread string `json:"daysUnread,omitempty"`
}

func (s *source) usage(ctx context.Context, r *http.Request) (*usageView, error) {
	query := client.UsageQuery{Namespace: s.scope.Listed(), From: r.FormValue("from"), To: r.FormValue("to"), ByMonth: true}
	if err := query.Check(); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	months, err := client.ReadUsage(ctx, s.client.Sluice, query)
	if err != nil {
		return nil, err
	}
	view := &usageView{UsageReport: months}
	for _, item := range months.Items {
		view.LastMonth = max(view.LastMonth, item.Month)
	}
	if view.LastMonth == "" {
		return view, nil
	}
	// The period may begin or end on a day within that month. A month sorts before its days.
	query.From, query.By, query.ByDay = max(query.From, view.LastMonth), []string{string(client.ByNamespace)}, true
	if !strings.HasPrefix(query.To, view.LastMonth) {
		query.To = view.LastMonth
	}
	if days, err := client.ReadUsage(ctx, s.client.Sluice, query); err != nil {
		view.DaysUnread = err.Error()
	} else {
		view.Days = days.Items
	}
	return view, nil
}
