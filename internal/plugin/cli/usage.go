package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/engine/quota"
	"github.com/sluice/sluice/internal/plugin/client"
)

func (s *session) usageCommand() *cobra.Command {
	var (
		query      client.UsageQuery
		everywhere bool
		output     format
		how        layout
	)
	cmd := &cobra.Command{
		Use:   "usage [LOCALQUEUE]",
		Short: "Show the resource-hours of each LocalQueue, user, ClusterQueue, cohort or flavor",
		Example: "  kubectl sluice usage\n  kubectl sluice usage -A --from 2026-01 --to 2026-03 --by-month\n" +
			"  kubectl sluice usage -A --by user --resource nvidia.com/gpu --from 2026-01-01 --to 2026-01-14 -o csv",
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
			for i, dimension := range query.By {
				query.By[i] = strings.ToLower(strings.TrimSpace(dimension))
			}
			if err := query.Check(); err != nil {
				return err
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
			return s.printUsage(report, query, output, how)
		},
	}
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "Show the queues of every namespace")
	cmd.Flags().StringVar(&query.From, "from", "", "The first month or `day` to count, such as 2026-01 or 2026-01-15, in UTC")
	cmd.Flags().StringVar(&query.To, "to", "", "The last month or `day` to count")
	cmd.Flags().BoolVar(&query.ByMonth, "by-month", false, "Show each month by itself")
	cmd.Flags().BoolVar(&query.ByDay, "by-day", false, "Show each day by itself")
	cmd.Flags().StringSliceVar(&query.By, "by", nil, "What to group by, of "+strings.Join(client.Dimensions, ", ")+". Without it: localqueue,flavor")
	cmd.Flags().StringSliceVar(&query.Resources, "resource", nil, "Show only these resources")
	complete(cmd, "by", cobra.FixedCompletions(client.Dimensions, cobra.ShellCompDirectiveNoFileComp))
	output.addFlag(cmd, formatCSV)
	how.addFlag(cmd)
	return cmd
}

// usageRow is one resource of one item, or the total of a resource.
type usageRow struct {
	*client.UsageItem
	resource corev1.ResourceName
}

func (s *session) printUsage(report *client.UsageReport, query client.UsageQuery, output format, how layout) error {
	s.warnOfGaps(report, query)
	if output.structured() {
		return output.print(s.Out, "Usage", report)
	}
	var rows []usageRow
	addRows := func(item *client.UsageItem) {
		for _, name := range slices.Sorted(maps.Keys(item.ResourceHours)) {
			rows = append(rows, usageRow{item, name})
		}
	}
	for i := range report.Items {
		addRows(&report.Items[i])
	}
	groups := usageGroups(query, output)
	if output == formatCSV {
		return printCSV(s.Out, how, rows, append(groups, []column[usageRow]{
			{"RESOURCE", true, func(r usageRow) string { return withUnit(r.resource) }},
			{"HOURS", true, func(r usageRow) string { return exactHours(r.ResourceHours[r.resource]) }},
		}...))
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
	total := &client.UsageItem{ResourceHours: report.Totals}
	if len(report.Items) > 1 {
		addRows(total)
	}
	first := &groups[slices.IndexFunc(groups, func(c column[usageRow]) bool { return c.shown })]
	cell := first.cell
	first.cell = func(r usageRow) string {
		if r.UsageItem == total {
			return "TOTAL"
		}
		return cell(r)
	}
	return printTableAs(s.Out, how, rows, append(groups, []column[usageRow]{
		{"RESOURCE", true, func(r usageRow) string { return withUnit(r.resource) }},
		{"HOURS", true, func(r usageRow) string { return fmt.Sprintf("%.2f", r.ResourceHours[r.resource]) }},
		{"COUNTED UNTIL", output == formatWide, func(r usageRow) string { return timestamp(r.CountedUntil) }},
	}...))
}

// usageGroups returns the columns that tell the items apart. At least one is shown.
func usageGroups(query client.UsageQuery, output format) []column[usageRow] {
	by := query.GroupsBy
	return []column[usageRow]{
		{"COHORT", by(client.ByCohort), func(r usageRow) string { return r.Cohort }},
		{"CLUSTERQUEUE", by(client.ByClusterQueue), func(r usageRow) string { return r.ClusterQueue }},
		{"NAMESPACE", by(client.ByNamespace) && (query.Namespace == "" || !by(client.ByLocalQueue) || output == formatCSV), func(r usageRow) string { return r.Namespace }},
		{"QUEUE", by(client.ByLocalQueue), func(r usageRow) string { return r.LocalQueue }},
		{"USER", by(client.ByUser), func(r usageRow) string { return r.User }},
		{"MONTH", query.ByMonth && !query.ByDay, func(r usageRow) string { return r.Month }},
		{"DAY", query.ByDay, func(r usageRow) string { return cmp.Or(r.Day, r.Month) }},
		{"FLAVOR", by(client.ByFlavor), func(r usageRow) string { return r.Flavor }},
	}
}

func (s *session) warnOfGaps(report *client.UsageReport, query client.UsageQuery) {
	if len(report.Incomplete) > 0 {
		fmt.Fprintf(s.ErrOut, "Warning: Some usage of %s is known only by month, and is left out. Ask for whole months to include it.\n", strings.Join(report.Incomplete, ", "))
	}
	for _, name := range query.Resources {
		if _, used := report.Totals[corev1.ResourceName(name)]; !used && len(report.OtherResources) > 0 {
			fmt.Fprintf(s.ErrOut, "Warning: No %q was used, only %s.\n", name, printers.EscapeTerminal(strings.Join(report.OtherResources, ", ")))
		}
	}
}

func withUnit(name corev1.ResourceName) string {
	if quota.CountsBytes(name) {
		return string(name) + " (GiB)"
	}
	return string(name)
}

// timestamp is empty for the zero time.
func timestamp(moment time.Time) string {
	if moment.IsZero() {
		return ""
	}
	return moment.Format(time.RFC3339)
}
