package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/workload"
)

// holder holds or releases jobs and queues.
type holder struct {
	*session
	hold, drain, all bool
	selector, reason string
	dryRun           dryRun
	// note has the annotations that say who holds an object and why, or that remove them.
	note    fields
	output  format
	cluster *client.Client
}

// change is what was done to one object. Its JSON is stable: fields are only ever added.
type change struct {
	api.Object
	Held bool `json:"held"`
	// Changed is false if the object was like that already.
	Changed bool `json:"changed"`
}

func (s *session) holdCommand() *cobra.Command {
	h := &holder{session: s, hold: true}
	cmd := h.command(&cobra.Command{
		Use:   "hold ([TYPE/]NAME... | -l SELECTOR | --all)",
		Short: "Keep jobs from running, or queues and flavors from admitting",
		Long: `Keep jobs from running, or queues and flavors from admitting, until they are released.

A job that runs is stopped. The jobs that run in a queue or flavor go on, unless --drain is given.
A NAME alone is a Job's. Only an administrator can release what an administrator has held.`,
		Example: "  kubectl sluice hold train --reason \"bad data\"\n  kubectl sluice hold -l sweep=lr --dry-run\n  kubectl sluice hold clusterqueue/gpu --drain\n  kubectl sluice hold resourceflavor/a100 --drain",
	})
	cmd.Flags().StringVar(&h.reason, "reason", "", "Why it is held. This is stored with your name until the release")
	cmd.Flags().BoolVar(&h.drain, "drain", false, "Evict the jobs that run in a queue or flavor. Also needed for plain pods that run, which are deleted")
	return cmd
}

func (s *session) releaseCommand() *cobra.Command {
	return (&holder{session: s}).command(&cobra.Command{
		Use:     "release ([TYPE/]NAME... | -l SELECTOR | --all)",
		Short:   "Queue held or deactivated jobs again, or let queues and flavors admit",
		Example: "  kubectl sluice release train\n  kubectl sluice release --all\n  kubectl sluice release clusterqueue/gpu",
	})
}

func (h *holder) command(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = h.completeTarget
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch selects := h.all || h.selector != ""; {
		case len(args) == 0 && !selects:
			return fmt.Errorf("say what to %s, as job/NAME, localqueue/NAME, clusterqueue/NAME or resourceflavor/NAME, or with -l or --all", cmd.Name())
		case len(args) > 0 && selects, h.all && h.selector != "":
			return errors.New("give only one of names, -l and --all")
		}
		return h.run(cmd.Context(), args)
	}
	cmd.Flags().StringVarP(&h.selector, "selector", "l", "", "Take the namespace's unfinished jobs that have these labels, such as sweep=lr")
	cmd.Flags().BoolVar(&h.all, "all", false, "Take all unfinished jobs of the namespace")
	h.dryRun.addFlag(cmd, "Only say what would change")
	h.output.addFlag(cmd)
	return cmd
}

// run holds or releases each object. Like kubectl, it goes on after a failure and reports all failures at the end.
func (h *holder) run(ctx context.Context, args []string) error {
	cluster, namespace, err := h.open()
	if err != nil {
		return err
	}
	h.cluster = cluster
	h.writeNote(ctx)
	infos, err := h.targets(ctx, namespace, args)
	problems, changes := []error{err}, []change{}
	suffix := ""
	if h.dryRun {
		suffix = " (dry run)"
	}
	for _, info := range infos {
		obj := info.Object.(*unstructured.Unstructured)
		c := change{Object: api.Object{APIVersion: obj.GetAPIVersion(), Kind: obj.GetKind(), Namespace: info.Namespace, Name: info.Name}, Held: h.hold}
		if c.Changed, err = h.set(ctx, info, obj); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", c.Address(), err))
			continue
		}
		changes = append(changes, c)
		if !h.output.structured() {
			fmt.Fprintln(h.Out, c.Address(), c.verb()+suffix)
		}
	}
	if h.output.structured() {
		problems = append(problems, h.output.print(h.Out, "HoldList", fields{"items": changes}))
	}
	return errors.Join(problems...)
}

func (h *holder) writeNote(ctx context.Context) {
	h.note = fields{workload.HoldReasonAnnotation: nil, workload.HeldByAnnotation: nil}
	if !h.hold {
		return
	}
	if h.reason != "" {
		h.note[workload.HoldReasonAnnotation] = h.reason
	}
	// A hold matters more than the name of its holder, so it goes ahead without one.
	h.note[workload.HeldByAnnotation] = ""
	if name, err := h.cluster.UserName(ctx); err == nil {
		h.note[workload.HeldByAnnotation] = name
	}
}

// hasNewReason reports whether a reason was given that obj does not have yet.
func (h *holder) hasNewReason(obj metav1.Object) bool {
	return h.reason != "" && h.reason != obj.GetAnnotations()[workload.HoldReasonAnnotation]
}

// mustChange reports whether an unfinished Workload is not yet held or released as asked.
func (h *holder) mustChange(wl *kueue.Workload) bool {
	if !h.hold {
		return !workload.Active(wl)
	}
	// One that Sluice has deactivated is inactive, but without a note it may be deleted, or restarted by its owner.
	return workload.Active(wl) || h.hasNewReason(wl) || workload.DeactivatedBySluice(wl)
}

// noteWith returns the note and one more annotation.
func (h *holder) noteWith(key string, value any) fields {
	annotations := maps.Clone(h.note)
	annotations[key] = value
	return annotations
}

func (h *holder) patchOptions() metav1.PatchOptions {
	return metav1.PatchOptions{DryRun: h.dryRun.option()}
}

// targets returns the objects that the arguments name, or else the jobs that the flags select.
func (h *holder) targets(ctx context.Context, namespace string, args []string) ([]*resource.Info, error) {
	if len(args) > 0 {
		return h.namedObjects(namespace, h.withJobType(args))
	}
	jobs, err := h.cluster.CurrentJobs(ctx, namespace)
	if err != nil {
		return nil, err
	}
	selected, err := h.withLabels(ctx, h.cluster, jobs.Items, h.selector)
	if err != nil {
		return nil, err
	}
	if len(selected) == 0 {
		fmt.Fprintf(h.ErrOut, "No such jobs found in namespace %s.\n", namespace)
		return nil, nil
	}
	for _, job := range wholeObjects(selected, objectOfJob) {
		args = append(args, schema.FromAPIVersionAndKind(job.APIVersion, job.Kind).GroupKind().String()+"/"+job.Name)
	}
	return h.namedObjects(namespace, args)
}

func (c change) verb() string {
	switch {
	case c.Held && c.Changed:
		return "held"
	case c.Held:
		return "was already held"
	case c.Changed:
		return "released"
	}
	return "was not held"
}
