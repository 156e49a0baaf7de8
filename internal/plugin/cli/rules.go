package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
)

func (s *session) rulesCommand() *cobra.Command {
	var output format
	var queue string
	cmd := &cobra.Command{
		Use:     "rules",
		Short:   "Show the quota, time limits, caps, budgets and priority classes that apply to you",
		Example: "  kubectl sluice rules\n  kubectl sluice rules -q main -o json",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, namespace, err := s.open()
			if err != nil {
				return err
			}
			rules, err := cluster.Rules(cmd.Context(), namespace, queue)
			switch {
			case err != nil:
				return err
			case len(rules.Items) == 0 && queue != "":
				return fmt.Errorf("namespace %s has no LocalQueue %q", namespace, queue)
			case output.structured():
				return output.print(s.Out, "RuleList", rules)
			case len(rules.Items) == 0:
				fmt.Fprintf(s.ErrOut, "No queues found in namespace %s.\n", namespace)
			}
			sheets := make([]string, len(rules.Items))
			for i, item := range rules.Items {
				sheets[i] = describeRules(item)
			}
			_, err = io.WriteString(s.Out, strings.Join(sheets, "\n"))
			return err
		},
	}
	cmd.Flags().StringVarP(&queue, "localqueue", "q", "", "Show only this LocalQueue")
	output.addFlag(cmd)
	return cmd
}

func describeRules(r api.QueueRules) string {
	s := new(sheet)
	s.line("Queue:", fmt.Sprintf("%s, in ClusterQueue %q", r.LocalQueue, r.ClusterQueue))
	s.line("Stopped:", r.Inactive)
	s.line("Time:", describeTimes(r))
	s.line("Caps:", describeCaps("The queue", r.PerLocalQueue))
	s.line("Caps:", describeCaps("Each user", (*sluice.LocalQueueCaps)(r.PerUser)))
	var classes []string
	for _, class := range r.PriorityClasses {
		classes = append(classes, fmt.Sprintf("%s (%d)", class.Name, class.Value))
	}
	s.line("Classes:", cmp.Or(strings.Join(classes, ", "), "There is no priority class that you may use"))
	amount := func(title string, of func(api.Quota) *resource.Quantity) column[api.Quota] {
		return column[api.Quota]{title, true, func(q api.Quota) string { return inUnitOf(q.Resource, *of(q), *q.Allowed) }}
	}
	section(s, "Quota:", r.Quotas, []column[api.Quota]{
		{"FLAVOR", true, func(q api.Quota) string { return q.Flavor }},
		{"RESOURCE", true, func(q api.Quota) string { return string(q.Resource) }},
		amount("QUOTA", func(q api.Quota) *resource.Quantity { return q.Nominal }),
		amount("WITH BORROWING", func(q api.Quota) *resource.Quantity { return q.Allowed }),
		amount("FREE", func(q api.Quota) *resource.Quantity { return q.Free }),
	})
	section(s, "Budgets:", r.Budgets, []column[api.Budget]{
		{"PER", true, func(b api.Budget) string { return string(b.Per) }},
		{"RESOURCE", true, func(b api.Budget) string { return withUnit(b.Resource) }},
		{"HOURS", true, func(b api.Budget) string { return fmt.Sprintf("%.2f", b.Hours) }},
		{"LEFT", true, func(b api.Budget) string { return fmt.Sprintf("%.2f", b.Left) }},
		{"RENEWAL", true, func(b api.Budget) string { return b.Renewal.UTC().Format(time.DateOnly) }},
	})
	return s.String()
}

func describeTimes(r api.QueueRules) string {
	parts := []string{"No limit by default"}
	if r.DefaultRunSeconds > 0 {
		parts[0] = lengthOf(r.DefaultRunSeconds) + " by default"
	}
	if r.MaxRunSeconds > 0 {
		parts = append(parts, "at most "+lengthOf(r.MaxRunSeconds))
	}
	if r.MinRunSeconds > 0 {
		parts = append(parts, "safe from this queue's preemptors for "+lengthOf(r.MinRunSeconds))
	}
	if r.MaxGraceSeconds != nil {
		parts = append(parts, "at most "+lengthOf(*r.MaxGraceSeconds)+" to stop")
	}
	if r.Backfill {
		parts = append(parts, "short jobs may start sooner")
	}
	return strings.Join(parts, ", ")
}

func describeCaps(who string, caps *sluice.LocalQueueCaps) string {
	if caps == nil {
		return ""
	}
	var parts []string
	if caps.MaxRunning != nil {
		parts = append(parts, number(caps.MaxRunning)+" running jobs")
	}
	if caps.MaxWaiting != nil {
		parts = append(parts, number(caps.MaxWaiting)+" waiting jobs")
	}
	if len(caps.MaxResources) > 0 {
		parts = append(parts, amounts(caps.MaxResources))
	}
	if len(parts) == 0 {
		return ""
	}
	return who + " may have at most " + strings.Join(parts, ", ")
}
