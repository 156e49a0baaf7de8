package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/cli-runtime/pkg/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine/cause"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/spelling"
	"github.com/sluice/sluice/internal/workload"
)

func (s *session) whyCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "why TYPE/NAME",
		Short: "Say why a job waits, until when, and what to do",
		Long: `Say why a job waits, until when, and what to do. A NAME alone is a Job's. For a job that has gone, say how it ended.

It takes rights in the job's namespace only. Jobs of other namespaces are named only if you may list them.`,
		Example:           "  kubectl sluice why job/train\n  kubectl sluice why rayjob/tune -o json",
		ValidArgsFunction: s.completeTarget,
		RunE: func(cmd *cobra.Command, args []string) error {
			why, err := s.why(cmd.Context(), args)
			switch {
			case err != nil:
				return err
			case output.structured():
				return output.print(s.Out, "Why", why)
			}
			s.warnIfPartial(why.Basis)
			return printWhy(s.Out, why, output == formatWide, time.Now())
		},
	}
	output.addFlag(cmd)
	return cmd
}

func (s *session) why(ctx context.Context, args []string) (*api.Why, error) {
	if len(args) == 1 && !strings.Contains(args[0], "/") {
		args = []string{"jobs.batch/" + args[0]}
	}
	if len(args) != 1 && (len(args) != 2 || strings.Contains(args[0], "/")) {
		return nil, errors.New("name one job, as job/NAME")
	}
	namespace, err := s.namespace()
	if err != nil {
		return nil, err
	}
	found, err := resource.NewBuilder(s.flags).Unstructured().NamespaceParam(namespace).DefaultNamespace().SingleResourceType().
		ResourceTypeOrNameArgs(false, withWorkloadGroup(args...)...).Do().Object()
	if err != nil {
		return s.whyGone(ctx, namespace, err)
	}
	job, single := found.(*unstructured.Unstructured)
	if !single || job.GetNamespace() == "" || job.GroupVersionKind().Group == kueue.GroupName && job.GetKind() != "Workload" {
		return nil, fmt.Errorf("%s is no job: for queues, see kubectl sluice queues", strings.Join(args, "/"))
	}
	cluster, err := connect(s, client.New)
	if err != nil {
		return nil, err
	}
	return cluster.Why(ctx, job)
}

// whyGone looks in the history for a job that was not found. If it is not there either, the error stays.
func (s *session) whyGone(ctx context.Context, namespace string, notRead error) (*api.Why, error) {
	status, _ := errors.AsType[*apierrors.StatusError](notRead)
	if !apierrors.IsNotFound(notRead) || status == nil || status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == "" {
		return nil, notRead
	}
	cluster, err := connect(s, client.New)
	if err != nil {
		return nil, err
	}
	why, err := cluster.WhyGone(ctx, namespace, status.ErrStatus.Details.Kind, status.ErrStatus.Details.Name)
	if err != nil {
		fmt.Fprintln(s.ErrOut, "Warning: The history may know the job, but could not be read:", printers.EscapeTerminal(err.Error()))
	}
	if why == nil {
		return nil, fmt.Errorf("%w%s", notRead, hintAtJob(ctx, cluster, namespace, status.ErrStatus.Details))
	}
	return why, nil
}

// hintAtJob names the queued job that was probably meant, which may be of another kind. It returns nothing if none is close.
func hintAtJob(ctx context.Context, cluster *client.Client, namespace string, missing *metav1.StatusDetails) string {
	jobs, err := cluster.Jobs(ctx, client.Scope{Namespace: namespace}, api.Filter{})
	if err != nil {
		return "" // The error that the user needs is the one about the job.
	}
	addresses := map[string]string{}
	for _, job := range jobs.Items {
		// The list may still have the missing job itself, if that has only just gone.
		if job.Name != missing.Name || !workload.IsType(missing.Kind, job.Kind) {
			addresses[job.Name] = api.Object{Kind: job.Kind, Name: job.Name}.Address()
		}
	}
	if meant := spelling.Meant(missing.Name, slices.Collect(maps.Keys(addresses))); meant != "" {
		return fmt.Sprintf(" (did you mean %s?)", addresses[meant])
	}
	return ""
}

func (s *session) warnIfPartial(basis api.Basis) {
	if basis.Unanswered != "" {
		fmt.Fprintln(s.ErrOut, "Warning: This is only what is stored, and may be out of date.", printers.EscapeTerminal(basis.Unanswered))
	}
	if basis.OnlyNamespace != "" {
		fmt.Fprintf(s.ErrOut, "Warning: Only namespace %s is shown, since listing all takes the role sluice-batch-admin.\n", basis.OnlyNamespace)
	}
}

var verdicts = map[api.State]string{
	api.Waiting: "is waiting", api.Blocked: "is blocked", api.Never: "can never start as it is", api.Starting: "has quota, but is not admitted yet",
	api.Running: "is running", api.Stopping: "is being stopped", api.PodsPending: "is admitted, but not all its pods run",
	api.Finished: "has finished", api.Leftover: "has ended, but has left pods that still run", api.NotQueued: "is not queued",
}

type stateAndReason struct {
	state  api.State
	reason string
}

// verdictsByReason tell apart the jobs that share a state, and call for different steps.
var verdictsByReason = map[stateAndReason]string{
	{api.Blocked, api.ReasonTimedOut}: "has reached its time limit, and is stopped", {api.Blocked, api.ReasonHeld}: "is held",
}

// sheet prints labelled paragraphs and tables.
type sheet struct{ strings.Builder }

func (s *sheet) line(label, text string) {
	if text != "" {
		fmt.Fprintf(s, "%-9s%s\n", label, printers.EscapeTerminal(strings.Join(strings.Fields(text), " ")))
	}
}

func section[T any](s *sheet, title string, rows []T, columns []column[T]) {
	if len(rows) == 0 {
		return
	}
	var table strings.Builder
	_ = printTable(&table, rows, columns) // A Builder never fails.
	fmt.Fprintf(s, "\n%s\n", title)
	for line := range strings.Lines(table.String()) {
		s.WriteString("  " + line)
	}
}

func printWhy(out io.Writer, why *api.Why, wide bool, now time.Time) error {
	s := new(sheet)
	fmt.Fprintf(s, "%s.\n\n", printers.EscapeTerminal(headlineOf(why)))
	printWhyLines(s, why, wide, now)
	printWhyTables(s, why, wide, now)
	s.WriteString(age(why.Basis, now))
	_, err := io.WriteString(out, s.String())
	return err
}

func headlineOf(why *api.Why) string {
	verdict := cmp.Or(verdictsByReason[stateAndReason{why.State, why.Reason}], verdicts[why.State], "is "+string(why.State))
	if why.HasFailed() {
		verdict = "has failed"
	}
	headline := why.Address() + " " + verdict
	if why.Position > 0 && why.State != api.Never {
		headline += fmt.Sprintf(", at position %d in ClusterQueue %q", why.Position, why.ClusterQueue)
	}
	if why.Ended != nil {
		headline = why.Address() + " no longer exists. Its outcome was " + why.Ended.Outcome
	}
	return headline
}

func printWhyLines(s *sheet, why *api.Why, wide bool, now time.Time) {
	s.line("Cause:", why.Cause)
	switch {
	case why.EstimatedStart != nil:
		s.line("Start:", describeStart(why.EstimatedStart, why.RoughEstimate, now))
	case why.State == api.Never:
		s.line("Start:", "never. "+why.UnknownStart)
	case why.UnknownStart != "" && why.State != api.NotQueued:
		s.line("Start:", "unknown. "+why.UnknownStart)
	case why.Start != nil:
		s.line("Start:", relative(why.Start, now.Truncate(time.Second)))
	}
	grows := why.Growth != nil && why.Growth.EstimatedStart != nil
	if why.Growth != nil {
		s.line("Growth:", why.Growth.String())
	}
	if grows {
		s.line("Grows:", describeStart(why.Growth.EstimatedStart, why.Growth.RoughEstimate, now))
	}
	s.line("Flavor:", strings.Join(why.Flavors, ", "))
	s.line("Nodes:", cause.List(why.Nodes, ", "))
	if by := why.Preemptor; by != nil && !by.Hidden {
		s.line("Evicted:", "last preempted for "+by.AddressFrom(why.Namespace))
	}
	if wide && (why.EstimatedStart != nil || grows) {
		s.line("Assumes:", strings.Join(why.Assumptions, ". "))
	}
	if why.StopsAt != nil {
		s.line("End:", fmt.Sprintf("%s, at %s, when a NodeReservation takes its nodes. It is then queued again", due(why.StopsAt, now), timestamp(why.StopsAt.Local())))
	} else if why.End != nil {
		s.line("End:", due(why.End, now)+" at the latest, by its time limit")
	}
	if ended := why.Ended; ended != nil {
		s.line("End:", relative(api.TimeOrNil(ended.End), now.Truncate(time.Second))+", at "+timestamp(ended.End.Local()))
		s.line("Runs:", fmt.Sprintf("%d, for %s in all. It waited for %s in LocalQueue %q", ended.Runs, lengthOf(ended.RunSeconds), lengthOf(ended.WaitSeconds), ended.LocalQueue))
		s.line("Evicted:", evictionsOf(ended))
		s.line("Hours:", hoursOf(ended))
	}
	s.line("Next:", why.NextStep)
	for _, note := range why.Notes {
		s.line("Note:", note)
	}
	if wide && why.Workload != "" {
		s.line("Name:", "workload/"+why.Workload)
		s.line("User:", why.User)
	}
}

func printWhyTables(s *sheet, why *api.Why, wide bool, now time.Time) {
	type need = api.Need
	unusable := slices.ContainsFunc(why.Needs, func(n need) bool { return n.Unusable != "" })
	section(s, "Quota:", why.Needs, []column[need]{
		{"FLAVOR", true, func(n need) string { return n.Flavor }},
		{"RESOURCE", true, func(n need) string { return string(n.Resource) }},
		{"ASKED", true, func(n need) string { return inUnitOf(n.Resource, n.Asked, n.Allowed) }},
		{"FREE", true, func(n need) string { return inUnitOf(n.Resource, n.Free, n.Allowed) }},
		{"ALLOWED", true, func(n need) string { return inUnitOf(n.Resource, n.Allowed, n.Allowed) }},
		{"UNUSABLE", unusable, func(n need) string { return n.Unusable }},
	})
	printOthers(s, "Ahead", why.Ahead, why, wide, column[api.Job]{"START", true, func(j api.Job) string { return estimate(j, now) }})
	printOthers(s, "Using the quota", why.Holders, why, wide, column[api.Job]{"END", true, func(j api.Job) string {
		if j.State == api.Running {
			return cmp.Or(due(cmp.Or(j.StopsAt, j.End), now), "no limit")
		}
		return ""
	}})
	type trouble = api.PodTrouble
	section(s, "Pods that do not run:", why.PodTroubles, []column[trouble]{
		{"COUNT", true, func(t trouble) string { return fmt.Sprint(t.Count) }},
		{"POD", true, func(t trouble) string { return t.Pod }},
		{"REASON", true, func(t trouble) string { return t.Reason }},
		{"MESSAGE", true, func(t trouble) string { return t.Message }},
	})
}

// describeStart adds the time of day to a start that is exact, and to a rough one why it is rough.
func describeStart(start *metav1.Time, rough bool, now time.Time) string {
	detail := ", at " + timestamp(start.Local())
	if rough {
		detail = ". That is too far ahead to work out preemption and backfill"
	}
	return expected(start, rough, now) + detail
}

func printOthers(s *sheet, title string, others api.Sample, why *api.Why, wide bool, when column[api.Job]) {
	if others.Count > len(others.Items) {
		title += fmt.Sprintf(" (the first %d of %d)", len(others.Items), others.Count)
	}
	type job = api.Job
	elsewhere := wide || slices.ContainsFunc(others.Items, func(j job) bool { return j.ClusterQueue != why.ClusterQueue })
	section(s, title+":", others.Items, []column[job]{
		{"JOB", true, func(j job) string {
			if j.Hidden {
				return "(in another namespace)"
			}
			return j.AddressFrom(why.Namespace)
		}},
		{"CLUSTERQUEUE", elsewhere, func(j job) string { return j.ClusterQueue }},
		{"PRIORITY", wide, func(j job) string { return number(j.Priority) }},
		{"REQUESTS", true, func(j job) string { return amounts(j.Requests) }},
		{"STATE", true, func(j job) string { return string(j.State) }},
		when,
	})
}

// age says how old an answer is, unless it is fresh. The answer's time is truncated to seconds, hence the margin of two.
func age(basis api.Basis, now time.Time) string {
	if now.Sub(basis.Time.Time) < 2*time.Second {
		return ""
	}
	return fmt.Sprintf("\nAs of %s.\n", relative(&basis.Time, now.Truncate(time.Second)))
}
