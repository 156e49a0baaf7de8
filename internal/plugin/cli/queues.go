package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
)

func (s *session) queuesCommand() *cobra.Command {
	l := &lister{session: s}
	var budgets bool
	var resources []string
	cmd := l.command(&cobra.Command{
		Use:   "queues [[TYPE/]NAME]",
		Short: "Show cohorts and queues as a tree, with what is used, borrowed and free",
		Long: `Show cohorts and queues as a tree, with what is used, borrowed and free of each flavor.

It shows this namespace's LocalQueues and all that is above them, and the other ClusterQueues if you may list them.
FREE is what a queue could take now, borrowing included. QuotaOverrides and NodeReservations that have not ended follow the tree.
SHARE appears with fair sharing: the queue or cohort with the lowest share borrows first.

With a NAME, it shows that cohort or queue with all that is above and below it. Of a flavor with devices, the table shows another resource
only if none of it is free, and it leaves out a quota that is nothing and allows nothing. -o wide and --resource show them.`,
		Example: "  kubectl sluice queues\n  kubectl sluice queues -A -o wide\n  kubectl sluice queues clusterqueue/vision --resource nvidia.com/gpu",
	}, func(cmd *cobra.Command, cluster *client.Client) error {
		queues, err := cluster.Queues(cmd.Context(), l.scope)
		if err == nil {
			err = narrowQueues(queues, cmd.Flags().Arg(0), resources)
		}
		switch {
		case err != nil:
			return err
		case l.output.structured():
			return l.output.print(l.Out, "QueueList", queues)
		case l.output == formatName && budgets:
			return errors.New("budgets have no names: leave out --budgets or -o name")
		}
		l.warnIfPartial(queues.Basis)
		if budgets {
			return l.printBudgets(queues.Budgets)
		}
		if len(queues.Items) == 0 {
			l.none("queues")
			return nil
		}
		defer fmt.Fprint(l.ErrOut, age(queues.Basis, time.Now()))
		if l.output == formatName {
			return printNames(l.Out, queues.Items, func(q api.Queue) api.Object {
				return api.Object{APIVersion: kueue.SchemeGroupVersion.String(), Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}
			})
		}
		if l.output != formatWide && len(resources) == 0 && dropMinorQuotas(queues.Items) {
			defer fmt.Fprintln(l.ErrOut, "Some resources are left out; -o wide shows all.")
		}
		if err := printQueues(l.Out, l.layout, queues.Items, l.scope.AllNamespaces, l.output == formatWide); err != nil || l.layout.noHeaders {
			return err
		}
		return printCalendar(l.Out, queues)
	}, formatName)
	cmd.Args = cobra.MaximumNArgs(1)
	l.layout.addFlag(cmd)
	cmd.Flags().StringSliceVar(&resources, "resource", nil, "Show only these resources, such as nvidia.com/gpu")
	cmd.Flags().BoolVar(&budgets, "budgets", false, "Show what is left of the budgets instead")
	return cmd
}

func (l *lister) printBudgets(budgets []api.Budget) error {
	if len(budgets) == 0 {
		l.none("budgets")
		return nil
	}
	type budget = api.Budget
	hours := func(title string, of func(budget) float64) column[budget] {
		return column[budget]{title, true, func(b budget) string { return fmt.Sprintf("%.2f", of(b)) }}
	}
	return printTableAs(l.Out, l.layout, budgets, []column[budget]{
		{"CLUSTERQUEUE", true, func(b budget) string { return b.ClusterQueue }},
		{"PER", true, func(b budget) string { return string(b.Per) }},
		{"NAME", true, func(b budget) string {
			if b.Name == "" && b.Per != sluice.PerClusterQueue {
				return "(each)"
			}
			return b.Name
		}},
		{"RESOURCE", true, func(b budget) string { return withUnit(b.Resource) }},
		hours("HOURS", func(b budget) float64 { return b.Hours }),
		hours("SPENT", func(b budget) float64 { return b.Spent }),
		hours("COMMITTED", func(b budget) float64 { return b.Committed }),
		hours("LEFT", func(b budget) float64 { return b.Left }),
		{"RENEWAL", true, func(b budget) string { return b.Renewal.UTC().Format(time.DateOnly) }},
	})
}

// branches returns the tree lines to draw before each queue's first row, which has its name, and before its further rows.
func branches(queues []api.Queue) (first, further []string) {
	first, further = make([]string, len(queues)), make([]string, len(queues))
	// The loop goes backwards, so that open can say for each depth whether a sibling follows below.
	var open []bool
	for i, q := range slices.Backward(queues) {
		open = append(open, make([]bool, max(q.Depth+2-len(open), 0))...)
		var stem string
		for depth := 1; depth <= q.Depth; depth++ {
			first[i] = stem + map[bool]string{true: "├─ ", false: "└─ "}[open[depth]]
			stem += map[bool]string{true: "│  ", false: "   "}[open[depth]]
		}
		further[i] = stem
		if open[q.Depth+1] {
			further[i] += "│"
		}
		open = append(open[:q.Depth], true)
	}
	return first, further
}

func printQueues(out io.Writer, how layout, queues []api.Queue, allNamespaces, wide bool) error {
	// A queue has a row for each of its quotas. Only the first has its name and counts; a space keeps "-" out of the others.
	type row struct {
		name, running, waiting, share, inactive string
		api.Quota
	}
	var rows, inactive []row
	first, further := branches(queues)
	for i, q := range queues {
		r := row{name: first[i] + strings.ToLower(q.Kind) + "/" + q.Name, running: strconv.Itoa(q.Running), waiting: strconv.Itoa(q.Waiting), inactive: q.Inactive}
		if q.WeightedShare != nil {
			r.share = strconv.FormatInt(*q.WeightedShare, 10)
		}
		if allNamespaces && q.Namespace != "" {
			r.name += " in " + q.Namespace
		}
		if q.Inactive != "" {
			inactive = append(inactive, row{name: strings.TrimPrefix(r.name, first[i]), inactive: q.Inactive})
		}
		if len(q.Quotas) == 0 {
			rows = append(rows, r)
		}
		for _, r.Quota = range q.Quotas {
			rows, r = append(rows, r), row{name: further[i] + " ", running: " ", waiting: " ", share: " ", inactive: " "}
		}
	}
	amount := func(r row, quantity *resource.Quantity) string {
		if quantity == nil || r.Flavor == "" {
			return ""
		}
		return inUnitOf(r.Resource, *quantity, *cmp.Or(r.Allowed, r.Nominal, &r.Used))
	}
	// A sentence would make each row too long, so the plain table has the causes below it.
	inColumn := wide || how.noHeaders
	err := printTableAs(out, how, rows, []column[row]{
		{"QUEUE", true, func(r row) string { return r.name }},
		{"RUNNING", true, func(r row) string { return r.running }},
		{"WAITING", true, func(r row) string { return r.waiting }},
		{"FLAVOR", true, func(r row) string {
			if r.OnHold {
				return r.Flavor + " (on hold)"
			}
			return r.Flavor
		}},
		{"RESOURCE", true, func(r row) string { return string(r.Resource) }},
		{"QUOTA", true, func(r row) string { return amount(r, r.Nominal) }},
		{"USED", true, func(r row) string { return amount(r, &r.Used) }},
		{"BORROWED", true, func(r row) string { return amount(r, r.Borrowed) }},
		{"FREE", true, func(r row) string { return amount(r, r.Free) }},
		{"ALLOWED", wide, func(r row) string { return amount(r, r.Allowed) }},
		{"SHARE", slices.ContainsFunc(queues, func(q api.Queue) bool { return q.WeightedShare != nil }), func(r row) string { return r.share }},
		{"INACTIVE", inColumn && len(inactive) > 0, func(r row) string { return r.inactive }},
	})
	if err != nil || inColumn || len(inactive) == 0 {
		return err
	}
	fmt.Fprintln(out)
	return printTable(out, inactive, []column[row]{
		{"INACTIVE", true, func(r row) string { return r.name }},
		{"CAUSE", true, func(r row) string { return r.inactive }},
	})
}
