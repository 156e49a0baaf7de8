package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/plugin/submit"
	"github.com/sluice/sluice/internal/workload"
)

// queuedTimeout is how long submit waits for the operator to queue a new Job.
const queuedTimeout = 10 * time.Second

func (s *session) submitCommand() *cobra.Command {
	var request submit.Request
	var dryRun bool
	var output format
	cmd := &cobra.Command{
		Use:   "submit NAME --image IMAGE [flags] [-- COMMAND...]",
		Short: "Queue a Job in one line, and say when it will start",
		Long: `Queue a Job in one line, and say when it will start. The command after -- replaces the image's entrypoint, and no shell reads it.

GPUs, CPUs and memory are those of each pod. Several pods start together as an Indexed Job, and each finds its number
in JOB_COMPLETION_INDEX. Nothing is restarted: if one pod fails, the Job fails. For volumes or anything else that has
no flag, write the Job to a file with --dry-run -o yaml, edit it, and create it with kubectl.

The exit code is 3 if the job can never start as it is. The Job then stays, and waits for the queue to change.`,
		Example: `  kubectl sluice submit train --image pytorch/pytorch --gpus 8 --pods 2 --time 4h -- python train.py
  kubectl sluice submit report --image busybox --cpus 1 --after train -- echo done
  kubectl sluice submit train --image pytorch/pytorch --gpus 1 --dry-run -o yaml > train.yaml`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, request.Command = args[:dash], args[dash:]
			}
			if len(args) != 1 {
				return errors.New("give one name, and put the command after --, as in: submit NAME --image IMAGE -- COMMAND")
			}
			request.Name = args[0]
			if request.Namespace, err = s.namespace(); err != nil {
				return err
			}
			return s.submit(cmd.Context(), request, dryRun, output)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Image, "image", "", "The container image to run")
	flags.Int32Var(&request.GPUs, "gpus", 0, "GPUs for each pod")
	flags.StringVar(&request.GPUResource, "gpu-resource", "", "What --gpus asks for; by default the queue's one resource that ends in /gpu")
	flags.StringVar(&request.CPUs, "cpus", "", "CPUs for each pod, such as 4 or 0.5")
	flags.StringVar(&request.Memory, "memory", "", "Memory for each pod, such as 16Gi")
	flags.Int32Var(&request.Pods, "pods", 1, "How many pods run at once")
	flags.StringVar(&request.Time, "time", "", "The time limit, such as 90m or 4h; by default the queue's")
	flags.StringVar(&request.Priority, "priority", "", "The name of a WorkloadPriorityClass")
	flags.StringVarP(&request.Queue, "queue", "q", "", "The LocalQueue; by default the namespace's only one, or the one named default")
	flags.StringSliceVar(&request.After, "after", nil, "Jobs that must succeed first, as NAME or TYPE/NAME")
	flags.BoolVar(&dryRun, "dry-run", false, "Say when the Job would start, but create nothing; with -o yaml or json, print it")
	complete(cmd, "queue", s.completeNames("localqueues.kueue.x-k8s.io"))
	complete(cmd, "priority", s.completeNames("workloadpriorityclasses.kueue.x-k8s.io"))
	complete(cmd, "after", s.completeNames("jobs.batch"))
	output.addFlag(cmd)
	return cmd
}

func (s *session) submit(ctx context.Context, request submit.Request, dryRun bool, output format) error {
	if err := request.Check(); err != nil {
		return err
	}
	cluster, err := connect(s, client.New)
	if err != nil {
		return err
	}
	if err := request.Complete(ctx, cluster); err != nil {
		return err
	}
	job, err := request.Job()
	if err != nil {
		return err
	}
	if dryRun && !output.structured() {
		return s.trySubmitting(ctx, cluster, job)
	}
	var opts metav1.CreateOptions
	if dryRun {
		opts.DryRun = []string{metav1.DryRunAll}
	}
	created, err := cluster.Kube.BatchV1().Jobs(job.Namespace).Create(ctx, job, opts)
	switch {
	case err != nil:
		return notCreated(job, err)
	case dryRun:
		// What the server has added, such as a selector with a UID, would keep the file from being created.
		return output.encode(s.Out, job)
	case dryRun:
		fmt.Fprintf(s.Out, "job/%s would be submitted to LocalQueue %q (dry run)\n", job.Name, request.Queue)
		return s.printTrial(ctx, cluster, job)
	}
	created.TypeMeta = job.TypeMeta
	if output.structured() {
		return output.encode(s.Out, created)
	}
	fmt.Fprintf(s.Out, "job/%s submitted to LocalQueue %q\n", job.Name, request.Queue)
	why, err := awaitQueued(ctx, cluster, created)
	if err != nil {
		// The Job exists, so a script must not take this for a failure and submit it again.
		fmt.Fprintf(s.ErrOut, "Warning: Its start is not known; ask kubectl sluice why job/%s. %s\n", job.Name, printers.EscapeTerminal(err.Error()))
		return nil
	}
	return s.printStart(why, output == formatWide)
}

// printTrial says when a Job would start. The cluster has accepted it, so a trial that fails is only a warning.
func (s *session) printTrial(ctx context.Context, cluster *client.Client, job *batchv1.Job) error {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
	if err != nil {
		return err
	}
	trial, err := cluster.Try(ctx, job.Namespace, &unstructured.Unstructured{Object: object})
	if err != nil {
		fmt.Fprintf(s.ErrOut, "Warning: Its start is not known. %s\n", printers.EscapeTerminal(err.Error()))
		return nil
	}
	_, err = fmt.Fprint(s.Out, describeTrial(trial.Items[0], time.Now()))
	return err
}

func notCreated(job *batchv1.Job, err error) error {
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("job/%s exists already: choose another name, or remove it with kubectl delete job/%[1]s", job.Name)
	}
	return err
}

// trySubmitting says when a Job would start, and creates nothing.
func (s *session) trySubmitting(ctx context.Context, cluster *client.Client, job *batchv1.Job) error {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
	if err != nil {
		return err
	}
	trial, err := cluster.Try(ctx, job.Namespace, &unstructured.Unstructured{Object: object})
	if err != nil {
		return notCreated(job, err)
	}
	why := trial.Items[0]
	fmt.Fprintf(s.Out, "job/%s would be submitted to LocalQueue %q (dry run)\n%s", job.Name, job.Labels[workload.QueueLabel], describeTrial(why, time.Now()))
	if why.State == api.Never {
		return fmt.Errorf("%s %w", why.Address(), errNeverFits)
	}
	return nil
}

// awaitQueued explains a new Job once it has a Workload, or else says why it has none.
func awaitQueued(ctx context.Context, cluster *client.Client, created *batchv1.Job) (*api.Why, error) {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(created)
	if err != nil {
		return nil, err
	}
	job := &unstructured.Unstructured{Object: object}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, queuedTimeout, true, func(context.Context) (bool, error) {
		workloads, err := cluster.WorkloadsOf(ctx, job)
		return len(workloads) > 0, err
	})
	if err != nil && !wait.Interrupted(err) {
		return nil, err
	}
	return cluster.Why(ctx, job)
}

// printStart is short for a job that starts now, since its pods cannot be running yet and that is no trouble.
func (s *session) printStart(why *api.Why, wide bool) error {
	s.warnIfPartial(why.Basis)
	if why.State == api.Running || why.State == api.PodsPending {
		text := new(sheet)
		text.line("Start:", "now")
		for _, note := range why.Notes {
			text.line("Note:", note)
		}
		_, err := fmt.Fprint(s.Out, text)
		return err
	}
	if err := printWhy(s.Out, why, wide, time.Now()); err != nil || why.State != api.Never {
		return err
	}
	return fmt.Errorf("%s %w", why.Address(), errNeverFits)
}
