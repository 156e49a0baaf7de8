package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/plugin/client"
)

func (s *session) usageCommand() *cobra.Command {
	var (
		query      client.UsageQuery
		everywhere bool
		output     format
	)
	cmd := &cobra.Command{
		Use:               "usage [LOCALQUEUE]",
		Short:             "Show the resource-hours of each LocalQueue and flavor",
		Example:           "  kubectl sluice usage\n  kubectl sluice usage -A --from 2026-01 --to 2026-03 --by-month",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: s.completeNames("usageledgers"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				query.Queue = args[0]
				if kind, name, typed := strings.Cut(args[0], "/"); typed && slices.Contains([]string{"localqueue", "localqueues", "lq", "queue"}, kind) {
					query.Queue = name
				} else if typed {
					return fmt.Errorf("%s is no LocalQueue, and usage is kept only for those", args[0])
				}
			}
			if !everywhere {
				if query.Namespace, err = s.namespace(); err != nil {
					return err
				}
			}
			cluster, err := connect(s, versioned.NewForConfig)
			if err != nil {
				return err
			}
			report, err := client.ReadUsage(cmd.Context(), cluster, query)
			if err != nil {
				return err
			}
			return s.printUsage(report, query, output)
		},
	}
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "Show the queues of every namespace")
	cmd.Flags().StringVar(&query.From, "from", "", "The first `month` to count, such as 2026-01")
	cmd.Flags().StringVar(&query.To, "to", "", "The last `month` to count")
	cmd.Flags().BoolVar(&query.ByMonth, "by-month", false, "Show each month by itself")
	output.addFlag(cmd)
	return cmd
}

func (s *session) printUsage(report *client.UsageReport, query client.UsageQuery, output format) error {
	if output.structured() {
		return output.print(s.Out, "Usage", report)
	}
	type row struct {
		client.UsageItem
		resource corev1.ResourceName
	}
	var rows []row
	for _, item := range report.Items {
		for _, name := range slices.Sorted(maps.Keys(item.ResourceHours)) {
			rows = append(rows, row{item, name})
		}
	}
	if len(rows) == 0 {
		var where string
		for _, part := range [][2]string{{"for LocalQueue", query.Queue}, {"in namespace", query.Namespace}, {"from", query.From}, {"up to", query.To}} {
			if part[1] != "" {
				where += " " + part[0] + " " + part[1]
			}
		}
		fmt.Fprintf(s.ErrOut, "No usage is recorded%s. A job shows about a minute after it is admitted.\n", where)
		return nil
	}
	return printTable(s.Out, rows, []column[row]{
		{"NAMESPACE", query.Namespace == "", func(r row) string { return r.Namespace }},
		{"QUEUE", true, func(r row) string { return r.LocalQueue }},
		{"MONTH", query.ByMonth, func(r row) string { return r.Month }},
		{"FLAVOR", true, func(r row) string { return r.Flavor }},
		{"RESOURCE", true, func(r row) string {
			if quota.CountsBytes(r.resource) {
				return string(r.resource) + " (GiB)"
			}
			return string(r.resource)
		}},
		{"HOURS", true, func(r row) string { return fmt.Sprintf("%.2f", r.ResourceHours[r.resource]) }},
		{"COUNTED UNTIL", output == formatWide, func(r row) string { return r.CountedUntil.Format(time.RFC3339) }},
	})
}
