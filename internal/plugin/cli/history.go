package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/plugin/client"
)

// defaultSince applies unless a job is named or a time is given.
const defaultSince = "24h"

func (s *session) historyCommand() *cobra.Command {
	var (
		query        client.HistoryQuery
		since, until string
		states       []string
		everywhere   bool
		output       format
		how          layout
	)
	cmd := &cobra.Command{
		Use:   "history [[TYPE/]NAME]",
		Short: "List the jobs that have ended, with their outcome and what they used",
		Long: "List the jobs that have ended, with their outcome and what they used. Long names are shortened to fit 120 columns.\n" +
			"-o wide has them whole, and adds flavors, waits, evictions and the hours of all resources.",
		Example: "  kubectl sluice history\n  kubectl sluice history job/train -o wide\n" +
			"  kubectl sluice history -A --since 7d --user alice --state Failed,TimedOut",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				query.Type, query.Name, _ = strings.Cut(args[0], "/")
				if !strings.Contains(args[0], "/") {
					query.Type, query.Name = "", args[0]
				}
			} else if since+until == "" {
				since = defaultSince
			}
			var problems [4]error
			query.Since, problems[0] = momentOf("--since", since, time.Now())
			query.Until, problems[1] = momentOf("--until", until, time.Now())
			query.Outcomes, problems[2] = outcomesOf(states)
			if !everywhere {
				query.Namespace, problems[3] = s.namespace()
			}
			switch err := errors.Join(problems[:]...); {
			case err != nil:
				return err
			case len(args) > 0 && query.Name == "":
				return errors.New("name a job, as job/NAME")
			case query.Limit < 0:
				return errors.New("--limit must not be negative")
			case until != "" && !query.Until.After(query.Since):
				return fmt.Errorf("--until %s is not after --since %s", until, since)
			}
			cluster, err := connect(s, versioned.NewForConfig)
			if err != nil {
				return err
			}
			history, err := client.ReadHistory(cmd.Context(), cluster, query)
			if err != nil {
				return err
			}
			return s.printHistory(history, query, output, how)
		},
	}
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "List the jobs of every namespace")
	cmd.Flags().StringVar(&since, "since", "", "List those that ended after this `time`: a length such as 36h or 7d, a day in UTC, or RFC 3339. Without it or a name: "+defaultSince)
	cmd.Flags().StringVar(&until, "until", "", "List those that ended before this `time`")
	// This hides kubectl's flag of that name. Credentials can still be chosen with --context.
	cmd.Flags().StringVarP(&query.User, "user", "u", "", "List only the jobs that this user submitted")
	cmd.Flags().StringSliceVar(&states, "state", nil, "List only these outcomes, of "+strings.Join(outcomeNames(), ", "))
	cmd.Flags().StringVarP(&query.Queue, "localqueue", "q", "", "List only the jobs of this LocalQueue")
	cmd.Flags().IntVar(&query.Limit, "limit", 0, "List only the latest, this many")
	complete(cmd, "state", cobra.FixedCompletions(outcomeNames(), cobra.ShellCompDirectiveNoFileComp))
	complete(cmd, "localqueue", s.completeNames("usageledgers"))
	output.addFlag(cmd, formatCSV, formatName)
	how.addFlag(cmd)
	return cmd
}

// momentOf reads a time, which is zero if the text is empty.
func momentOf(flag, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if moment, err := time.Parse(layout, text); err == nil {
			return moment, nil
		}
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return now.UTC().AddDate(0, 0, -int(days)), nil
	}
	if length, err := time.ParseDuration(text); err == nil && length >= 0 {
		return now.Add(-length), nil
	}
	return time.Time{}, fmt.Errorf("%s %q is no length such as 36h or 7d, day such as 2026-01-15, or time such as 2026-01-15T08:00:00Z", flag, text)
}

func outcomeNames() (names []string) {
	for _, outcome := range ledger.Outcomes {
		names = append(names, string(outcome))
	}
	return names
}

func outcomesOf(states []string) (outcomes []ledger.Outcome, _ error) {
	for _, state := range states {
		i := slices.IndexFunc(outcomeNames(), func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(state)) })
		if i < 0 {
			return nil, fmt.Errorf("--state %q is none of %s. For jobs that have not ended, see kubectl sluice jobs", state, strings.Join(outcomeNames(), ", "))
		}
		outcomes = append(outcomes, ledger.Outcomes[i])
	}
	return outcomes, nil
}

func (s *session) printHistory(history *client.History, query client.HistoryQuery, output format, how layout) error {
	if output.structured() {
		return output.print(s.Out, "History", history)
	} else if output == formatName {
		return printNames(s.Out, history.Items, func(j api.EndedJob) api.Object { return j.Object })
	}
	type job = *api.EndedJob
	rows, resources := make([]job, len(history.Items)), sets.New[corev1.ResourceName]()
	for i := range rows {
		rows[i] = &history.Items[i]
		for name := range rows[i].ResourceHours {
			resources.Insert(name)
		}
	}
	if history.Omitted > 0 {
		defer fmt.Fprintf(s.ErrOut, "%d earlier ones are not listed.\n", history.Omitted)
	}
	csv := output == formatCSV
	wide := csv || output == formatWide
	length, when := lengthOf, func(moment time.Time) string { return moment.Local().Format(time.DateTime) }
	if csv {
		length, when = func(seconds int64) string { return strconv.FormatInt(seconds, 10) }, timestamp
	} else if !wide {
		when = func(moment time.Time) string { return moment.Local().Format("Jan 02 15:04") }
		// People copy a job's name into why.
		how.shortened, how.shortenedLast = []string{"NAMESPACE", "USER", "QUEUE"}, []string{"JOB"}
	}
	columns := []column[job]{
		{"NAMESPACE", query.Namespace == "" || csv, func(j job) string { return j.Namespace }},
		{"JOB", true, func(j job) string { return j.Address() }},
		{"USER", true, func(j job) string { return j.User }},
		{"QUEUE", true, func(j job) string { return j.LocalQueue }},
		{"CLUSTERQUEUE", wide, func(j job) string { return j.ClusterQueue }},
		{"FLAVORS", wide, func(j job) string { return strings.Join(j.Flavors, ",") }},
		{"OUTCOME", true, func(j job) string { return j.Outcome }},
		{"QUEUED", wide, func(j job) string { return when(j.QueuedAt) }},
		{"ENDED", true, func(j job) string { return when(j.End) }},
		{"WAITED", wide, func(j job) string { return length(j.WaitSeconds) }},
		{"RAN", true, func(j job) string { return length(j.RunSeconds) }},
		{"RUNS", wide, func(j job) string { return strconv.Itoa(int(j.Runs)) }},
		{"EVICTIONS", wide, evictionsOf},
		{"HOURS", !csv, func(j job) string {
			if wide {
				return hoursOf(j)
			}
			return hoursOf(&api.EndedJob{ResourceHours: chiefHours(j.ResourceHours)})
		}},
		{"MESSAGE", wide, func(j job) string { return j.Message }},
	}
	if csv {
		for _, name := range sets.List(resources) {
			columns = append(columns, column[job]{"HOURS " + withUnit(name), true, func(j job) string { return exactHours(j.ResourceHours[name]) }})
		}
		return printCSV(s.Out, how, rows, columns)
	}
	if len(rows) > 0 {
		return printTableAs(s.Out, how, rows, columns)
	}
	where := ""
	if query.Namespace != "" {
		where = " in namespace " + query.Namespace
	}
	if !query.Since.IsZero() {
		where += " since " + query.Since.Local().Format(time.DateTime) + "; --since looks further back"
	}
	fmt.Fprintf(s.ErrOut, "No such job has ended%s.\n", where)
	return nil
}

func evictionsOf(job *api.EndedJob) string {
	return pairs(job.Evictions, func(count int32) string { return strconv.Itoa(int(count)) })
}

func hoursOf(job *api.EndedJob) string {
	return pairs(job.ResourceHours, func(hours float64) string { return strconv.FormatFloat(hours, 'f', 2, 64) })
}

// chiefHours keeps the devices or, of a job without any, the CPUs.
func chiefHours(all map[corev1.ResourceName]float64) map[corev1.ResourceName]float64 {
	devices := maps.Clone(all)
	maps.DeleteFunc(devices, func(name corev1.ResourceName, _ float64) bool { return !api.IsDevice(name) })
	if cpus, used := all[corev1.ResourceCPU]; len(devices) == 0 && used {
		return map[corev1.ResourceName]float64{corev1.ResourceCPU: cpus}
	} else if len(devices) == 0 {
		return all
	}
	return devices
}

// pairs formats a map as a=1,b=2.
func pairs[K ~string, V any](values map[K]V, format func(V) string) string {
	all := make([]string, 0, len(values))
	for key, value := range values {
		all = append(all, string(key)+"="+format(value))
	}
	slices.Sort(all)
	return strings.Join(all, ",")
}
