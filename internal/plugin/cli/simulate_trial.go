package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
)

// try is simulate --live -f for a user who may not read the whole cluster. The operator plays the queue instead.
func (s *simulation) try(ctx context.Context, jobs []*unstructured.Unstructured) error {
	cluster, err := connect(s.session, client.New)
	if err != nil {
		return err
	}
	trial, err := cluster.Try(ctx, cmp.Or(jobs[0].GetNamespace(), s.opts.Namespace), jobs...)
	if err != nil {
		return err
	}
	var never error
	sheets := make([]string, len(trial.Items))
	for i, why := range trial.Items {
		sheets[i] = describeTrial(why, time.Now())
		if why.State == api.Never && never == nil {
			never = fmt.Errorf("%s %w", why.Address(), errNeverFits)
		}
	}
	if s.output.structured() {
		return cmp.Or(s.output.print(s.Out, "Trial", trial), never)
	}
	_, err = fmt.Fprint(s.Out, strings.Join(sheets, "\n"))
	return cmp.Or(err, never)
}

// describeTrial says whether and when a job would start that has not been created.
func describeTrial(why *api.Why, now time.Time) string {
	verdict := "would wait"
	switch {
	case why.State == api.Never:
		verdict = "would never start"
	case why.EstimatedStart != nil:
		verdict = "would start " + estimate(why.Job, now)
	}
	s := new(sheet)
	s.line(why.Address()+" ", verdict)
	if why.State != api.Starting {
		s.line("Cause:", why.Cause)
		s.line("Start:", why.UnknownStart)
	}
	if why.Position > 0 && why.State != api.Never {
		s.line("Ahead:", fmt.Sprintf("%d waiting in ClusterQueue %q", why.Position-1, why.ClusterQueue))
	}
	return s.String()
}
