package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/forecast"
	"github.com/sluice/sluice/internal/plugin/simulate"
)

type simulation struct {
	*session
	opts            simulate.Options
	output          format
	live, workloads bool
	at              string
}

func (s *session) simulateCommand() *cobra.Command {
	sim := &simulation{session: s}
	cmd := &cobra.Command{
		Use:   "simulate [-f FILE]... [--live]",
		Short: "Say which jobs would start, wait or be evicted, and when",
		Long: `Say which jobs would start, wait or be evicted if the files were applied, and when. Nothing is written.

With --live and files, only the jobs for which something changes are listed; -o wide adds the others and the whole of each cause.
If you may read only your own namespace, --live -f tries the jobs of the files against the queue as it is.

Files alone need no cluster. The exit code is 3 if a job that is listed can never start, and 1 on an error.`,
		Example: `  # Try jobs against queues, with no cluster
  kubectl sluice simulate -f queues.yaml -f jobs/

  # See what a change of quota would do to the jobs in the cluster
  kubectl sluice simulate --live -A -f quota.yaml

  # Print the Workload that a JobKind makes of a sample
  kubectl sluice simulate --workloads -f widget-kind.yaml -f widget.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q: put -f before each file", args[0])
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return sim.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringSliceVarP(&sim.opts.Files.Filenames, "filename", "f", nil, "File, folder or URL to apply, or - for standard input")
	flags.BoolVarP(&sim.opts.Files.Recursive, "recursive", "R", false, "Read the subfolders of -f too")
	flags.StringVarP(&sim.opts.Files.Kustomize, "kustomize", "k", "", "Kustomization folder to apply, after the files")
	flags.BoolVar(&sim.live, "live", false, "Begin with the cluster's queues and Workloads")
	flags.BoolVarP(&sim.opts.AllNamespaces, "all-namespaces", "A", false, "With --live, list the jobs of every namespace")
	flags.StringVar(&sim.opts.ConfigFile, "config", "", "The operator's configuration. Without it: one among the files, the cluster's, or the shipped one")
	flags.StringVar(&sim.at, "at", "", "When the files are applied, such as 2026-01-31T09:00:00Z (default now)")
	flags.BoolVar(&sim.workloads, "workloads", false, "Print the Workloads that the jobs of the files would get, instead of the result")
	sim.output.addFlag(cmd)
	return cmd
}

// useCluster points the simulation at the cluster.
func (s *simulation) useCluster(ctx context.Context) error {
	server, err := connect(s.session, discovery.NewDiscoveryClientForConfig)
	if err != nil {
		return err
	}
	if s.opts.Server, err = server.ServerVersionWithContext(ctx); err != nil {
		return fmt.Errorf("reading the version of Kubernetes: %w", err)
	}
	s.opts.Cluster, err = connect(s.session, func(config *rest.Config) (rest.Interface, error) {
		return rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	})
	return err
}

func (s *simulation) run(ctx context.Context) (err error) {
	if len(s.opts.Files.Filenames) == 0 && s.opts.Files.Kustomize == "" && !s.live {
		return errors.New("give files with -f or -k, the cluster's state with --live, or both")
	}
	s.opts.Stdin, s.opts.Now = s.In, time.Now()
	s.opts.Present = s.opts.Now
	if s.at != "" {
		if s.opts.Now, err = time.Parse(time.RFC3339, s.at); err != nil {
			return fmt.Errorf("--at is %q, but must be a time such as 2026-01-31T09:00:00Z", s.at)
		}
	}
	if s.opts.Namespace, err = s.namespace(); err != nil {
		return err
	}
	if s.live {
		if err := s.useCluster(ctx); err != nil {
			return err
		}
	}
	report, err := simulate.Run(ctx, s.opts)
	if denied, ok := errors.AsType[*simulate.ForbiddenError](err); ok && len(denied.Objects) > 0 && s.at == "" && !s.workloads && !s.opts.AllNamespaces {
		return s.try(ctx, denied.Objects)
	}
	switch {
	case err != nil:
		return err
	case s.workloads:
		return s.printWorkloads(report)
	case s.output.structured():
		err = s.output.print(s.Out, "Simulation", report)
	default:
		err = s.printReport(report)
	}
	return cmp.Or(err, neverFit(report.Jobs))
}

func neverFit(jobs []simulate.Job) error {
	never := slices.DeleteFunc(slices.Clone(jobs), func(job simulate.Job) bool { return job.Outcome != forecast.Never })
	switch len(never) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s %w", never[0].Address(), errNeverFits)
	}
	return fmt.Errorf("%s and %d more %w", never[0].Address(), len(never)-1, errNeverFits)
}

// printWorkloads implements --workloads. The files need not have queues, so it fails only for a job that gets no Workload.
func (s *simulation) printWorkloads(report *simulate.Report) error {
	// A job in the report has a priority exactly if it has a Workload.
	without := slices.DeleteFunc(report.Jobs, func(job simulate.Job) bool { return job.Source == nil || job.Priority != nil })
	for _, job := range without {
		fmt.Fprintf(s.ErrOut, "Warning: %s: %s gets no Workload: %s\n", job.Source, job.Address(), printers.EscapeTerminal(job.Cause))
	}
	return cmp.Or(s.output.encode(s.Out, struct {
		metav1.TypeMeta
		Items []*kueue.Workload `json:"items"`
	}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, append([]*kueue.Workload{}, report.Workloads...)}), neverFit(without))
}

func (s *simulation) printReport(report *simulate.Report) error {
	for _, warning := range report.Warnings {
		where := ""
		if warning.Object != nil {
			where = fmt.Sprintf("%s (%s %s): ", warning.Source, warning.Object.Kind, warning.Object.Name)
		}
		fmt.Fprintln(s.ErrOut, "Warning:", printers.EscapeTerminal(where+warning.Message))
	}
	var err error
	switch compared := s.live && (len(s.opts.Files.Filenames) > 0 || s.opts.Files.Kustomize != ""); {
	case compared && s.output != formatWide:
		err = s.printChanges(report)
	case len(report.Jobs) == 0 && len(report.Changes) == 0:
		fmt.Fprintln(s.ErrOut, "No jobs found.")
		return nil
	case len(report.Changes) > 0:
		err = s.printChanges(report)
		fmt.Fprintln(s.Out)
		fallthrough
	default:
		err = cmp.Or(err, s.printJobs(report))
	}
	fmt.Fprintln(s.Out, "\nAssumptions:")
	for _, assumption := range report.Assumptions {
		fmt.Fprintf(s.Out, "  %s.\n", assumption)
	}
	return err
}

func (s *simulation) printJobs(report *simulate.Report) error {
	type job = simulate.Job
	wide, now := s.output == formatWide, report.Time.Time
	mixed := slices.ContainsFunc(report.Jobs, func(j job) bool { return j.Namespace != s.opts.Namespace })
	return printClipped(s.Out, wide, report.Jobs, []column[job]{
		{"NAMESPACE", mixed || s.opts.AllNamespaces, func(j job) string { return j.Namespace }},
		{"JOB", true, func(j job) string { return j.Address() }},
		{"QUEUE", true, func(j job) string { return j.LocalQueue }},
		{"CLUSTERQUEUE", wide, func(j job) string { return j.ClusterQueue }},
		{"PRIORITY", wide, func(j job) string { return number(j.Priority) }},
		{"REQUESTS", wide, func(j job) string { return amounts(j.Requests) }},
		{"FLAVORS", wide, flavorsOf},
		{"OUTCOME", true, func(j job) string { return string(j.Outcome) }},
		{"START", true, func(j job) string { return relative(j.EstimatedStart, now) }},
		{"END", wide, func(j job) string { return relative(lastRun(j).End, now) }},
		{"DETAIL", true, func(j job) string { return detail(j, now) }},
	})
}

// lastRun returns a job's final run. It returns zero if the job never runs, or is evicted and not known to run again.
func lastRun(job simulate.Job) simulate.Span {
	if n := len(job.Runs); n > 0 && job.Runs[n-1].Eviction == nil {
		return job.Runs[n-1]
	}
	return simulate.Span{}
}

func flavorsOf(job simulate.Job) string {
	var flavors []string
	for _, podSet := range lastRun(job).PodSets {
		flavors = slices.AppendSeq(flavors, maps.Values(podSet.Flavors))
	}
	slices.Sort(flavors)
	return strings.Join(slices.Compact(flavors), ",")
}

func detail(job simulate.Job, now time.Time) string {
	var sentences []string
	for _, run := range job.Runs {
		switch evicted := run.Eviction; {
		case evicted == nil:
		case evicted.Preemptor != nil:
			sentences = append(sentences, fmt.Sprintf("Evicted %s for %s", relative(run.End, now), evicted.Preemptor.AddressFrom(job.Namespace)))
		default:
			sentences = append(sentences, fmt.Sprintf("Evicted %s (%s)", relative(run.End, now), evicted.Reason))
		}
	}
	if job.Blocker != nil {
		sentences = append(sentences, "Starts after "+job.Blocker.AddressFrom(job.Namespace)+", which has no time limit")
	} else if job.Cause != "" {
		sentences = append(sentences, job.Cause)
	}
	return strings.Join(sentences, ". ")
}
