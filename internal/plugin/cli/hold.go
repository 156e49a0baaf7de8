package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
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
	// One that has timed out is inactive, but without a note its owner could restart it.
	return workload.Active(wl) || h.hasNewReason(wl) || workload.TimedOut(wl) && !workload.HasHoldNote(wl.Annotations)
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

// withJobType makes a name without a type that of a Job. Arguments of the form TYPE NAME... stay as they are.
func (s *session) withJobType(args []string) []string {
	if len(args) > 1 && !strings.Contains(strings.Join(args, ""), "/") {
		// This only resolves the type, and reads no object.
		if resource.NewBuilder(s.flags).Unstructured().NamespaceParam(metav1.NamespaceDefault).ResourceTypeOrNameArgs(false, withWorkloadGroup(args...)...).Do().Err() == nil {
			return args
		}
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if !strings.Contains(arg, "/") {
			args[i] = "jobs.batch/" + arg
		}
	}
	return args
}

// namedObjects returns those that exist, and an error for the others.
func (s *session) namedObjects(namespace string, args []string) ([]*resource.Info, error) {
	return resource.NewBuilder(s.flags).Unstructured().NamespaceParam(namespace).DefaultNamespace().
		ResourceTypeOrNameArgs(false, withWorkloadGroup(args...)...).ContinueOnError().Flatten().Do().Infos()
}

// withWorkloadGroup adds the API group to the type "workload" in arguments of the form TYPE/NAME... or TYPE NAME... Where
// Kubernetes' own gangs are turned on, that word would otherwise mean the Workloads of scheduling.k8s.io.
func withWorkloadGroup(args ...string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		kind, _, named := strings.Cut(arg, "/")
		if (named || i == 0) && strings.TrimSuffix(strings.ToLower(kind), "s") == "workload" {
			args[i] = "workloads." + kueue.GroupName + arg[len(kind):]
		}
	}
	return args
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

type fields = map[string]any

// mergePatch includes the object's UID, so that the patch fails on a new object that has taken the name meanwhile.
func mergePatch(obj metav1.Object, annotations, spec fields) []byte {
	metadata := fields{"uid": obj.GetUID()}
	patch := fields{"metadata": metadata}
	if annotations != nil {
		metadata["annotations"] = annotations
	}
	if spec != nil {
		patch["spec"] = spec
	}
	encoded, _ := json.Marshal(patch) // Strings and booleans always encode.
	return encoded
}

func patch(info *resource.Info, annotations, spec fields, options metav1.PatchOptions) error {
	_, err := resource.NewHelper(info.Client, info.Mapping).Patch(info.Namespace, info.Name, types.MergePatchType, mergePatch(info.Object.(metav1.Object), annotations, spec), &options)
	return err
}

func (h *holder) set(ctx context.Context, info *resource.Info, obj *unstructured.Unstructured) (changed bool, err error) {
	switch kind := obj.GroupVersionKind().GroupKind(); {
	case kind == jobkind.DeploymentKind:
		return false, errors.New("its pods are queued one by one and would be replaced: scale it to 0, or hold its queue")
	case kind.Group != kueue.GroupName || kind.Kind == "Workload":
		return h.setJob(ctx, info, obj)
	case kind.Kind == "ResourceFlavor":
		want, differs := h.stopPolicy(obj.GetAnnotations()[workload.StopPolicyAnnotation])
		annotations := h.noteWith(workload.StopPolicyAnnotation, want)
		if !differs && !h.hasNewReason(obj) {
			return false, nil
		} else if !h.hold {
			annotations[workload.StopPolicyAnnotation] = nil
		}
		return true, needsAdmin(patch(info, annotations, nil, h.patchOptions()), "changing a flavor")
	case kind.Kind != "ClusterQueue" && kind.Kind != "LocalQueue":
		return false, errors.New("it is neither a job, a queue nor a flavor")
	}
	want, differs := h.stopPolicy(jsondoc.At[string](obj.Object, "spec", "stopPolicy"))
	if !differs && !h.hasNewReason(obj) {
		return false, nil
	}
	return true, needsAdmin(patch(info, h.note, fields{"stopPolicy": want}, h.patchOptions()), "changing a queue")
}

// stopPolicy returns the one that a queue or flavor is to have instead of the stored one.
func (h *holder) stopPolicy(stored string) (_ kueue.StopPolicy, differs bool) {
	has := kueue.StopPolicy(stored)
	want := kueue.StopPolicyNone
	switch {
	case h.drain, h.hold && has == kueue.HoldAndDrain:
		want = kueue.HoldAndDrain
	case h.hold:
		want = kueue.Hold
	}
	return want, cmp.Or(has, kueue.StopPolicyNone) != want
}

func needsAdmin(err error, what string) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%s takes the role sluice-batch-admin: %w", what, err)
	}
	return err
}

// setJob deactivates or activates the Workloads of a job. A user who may not patch Workloads holds the job with its annotation instead, and
// so cannot undo what an administrator or the operator has done.
func (h *holder) setJob(ctx context.Context, info *resource.Info, job *unstructured.Unstructured) (changed bool, err error) {
	workloads, err := h.cluster.WorkloadsOf(ctx, job)
	if err != nil {
		return false, err
	}
	annotated := job.GetAnnotations()[jobkind.HoldAnnotation] == "true"
	if len(workloads) == 0 && h.hold {
		// Some controllers copy the queue label to the jobs that they make.
		covering, err := h.cluster.CoveringWorkloads(ctx, job)
		if err != nil {
			return false, err
		} else if len(covering) > 0 {
			return false, fmt.Errorf("it is queued as a part of %s: hold that", api.ObjectOf(covering[0]).Address())
		}
	}
	if err := h.check(job, workloads); err != nil && !annotated {
		return false, err
	}
	if annotated && !h.hold {
		if err := patch(info, h.noteWith(jobkind.HoldAnnotation, nil), nil, h.patchOptions()); err != nil {
			return false, err
		}
		changed = true
	}
	// The growth of an elastic job ends with its current slice, and may do so at any moment.
	growth := workload.ChainOf(workloads).Growth
	for _, wl := range workloads {
		if h.mustChange(wl) && !workload.Is(wl, workload.Finished) && err == nil && (wl != growth || !h.hold) {
			_, err = h.cluster.Sluice.KueueV1beta2().Workloads(wl.Namespace).
				Patch(ctx, wl.Name, types.MergePatchType, mergePatch(wl, h.note, fields{"active": !h.hold}), h.patchOptions())
			changed = true
		}
	}
	switch {
	case !h.hold:
		return changed, needsAdmin(err, "an administrator or Sluice has deactivated it, and undoing that")
	case !hasSwitch(job) || len(workloads) > 0 && !apierrors.IsForbidden(err):
		return changed, needsAdmin(err, "holding a "+job.GetKind())
	case annotated && !h.hasNewReason(job):
		return false, nil
	}
	return true, patch(info, h.noteWith(jobkind.HoldAnnotation, "true"), nil, h.patchOptions())
}

// hasSwitch reports whether a job's kind has a suspend switch. Only such kinds obey the hold annotation.
func hasSwitch(job *unstructured.Unstructured) bool {
	kind := job.GroupVersionKind().GroupKind()
	return kind.Group != kueue.GroupName && kind != jobkind.PodKind && kind != jobkind.StatefulSetKind && kind != jobkind.LeaderWorkerSetKind
}

// check says why a job cannot be held or released, or returns nil if it can.
func (h *holder) check(job *unstructured.Unstructured, workloads []*kueue.Workload) error {
	owner := metav1.GetControllerOf(job)
	losesPods := func(wl *kueue.Workload) bool {
		return workload.MayRun(wl) && wl.Annotations[gatedpods.OwnerKindAnnotation] == "" &&
			slices.ContainsFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool {
				return ref.APIVersion == "v1" && ref.Kind == jobkind.PodKind.Kind
			})
	}
	switch {
	case len(workloads) > 0 && !slices.ContainsFunc(workloads, func(wl *kueue.Workload) bool { return !workload.Is(wl, workload.Finished) }):
		return errors.New("it has finished")
	case h.hold && !h.drain && slices.ContainsFunc(workloads, losesPods):
		return errors.New("a plain pod that runs cannot be paused: with --drain it is deleted")
	case len(workloads) > 0:
		return nil
	case owner != nil && (!hasSwitch(job) || job.GetLabels()[workload.QueueLabel] == ""):
		return fmt.Errorf("it has no Workload, and belongs to %s/%s", strings.ToLower(owner.Kind), owner.Name)
	case job.GetLabels()[workload.QueueLabel] == "":
		return fmt.Errorf("it is not queued: it has no Workload, and no label %s", workload.QueueLabel)
	case client.HasEnded(job):
		return errors.New("it has finished")
	case !hasSwitch(job):
		return errors.New("it has no Workload yet; its events say why")
	}
	return nil
}
