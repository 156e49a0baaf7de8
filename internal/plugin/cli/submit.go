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
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/plugin/submit"
	"github.com/sluice/sluice/internal/spelling"
	"github.com/sluice/sluice/internal/workload"
)

// queuedTimeout is how long submit waits for the operator to queue a new Job.
const queuedTimeout = 10 * time.Second

func (s *session) submitCommand() *cobra.Command {
	var request submit.Request
	var dry dryRun
	var output format
	cmd := &cobra.Command{
		Use:   "submit NAME --image IMAGE [flags] [-- COMMAND...]",
		Short: "Queue a Job in one line, and say when it will start",
		Long: `Queue a Job in one line, and say when it will start. The command after -- replaces the image's entrypoint, and no shell reads it.
It arrives as you typed it, except that $(JOB_COMPLETION_INDEX) is filled in.

GPUs, CPUs and memory are those of each pod. Several pods start together as an Indexed Job, and each finds its number
in JOB_COMPLETION_INDEX. Nothing is restarted: if one pod fails, the Job fails. For volumes or anything else that has
no flag, write the Job to a file with --dry-run -o yaml, edit it, and create it with kubectl.

The exit code is 3 if the job can never start as it is. The Job then stays, and waits for the queue to change.`,
		Example: `  kubectl sluice submit train --image pytorch/pytorch --gpus 8 --pods 2 --time 4h -- python train.py
  kubectl sluice submit report --image busybox --cpus 1 --after train -- echo done
  kubectl sluice submit train --image pytorch/pytorch --gpus 1 --dry-run -o yaml > train.yaml`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, request.Command = args[:dash], args[dash:]
			}
			if len(args) != 1 {
				return errors.New("give one name, and put the command after --, as in: submit NAME --image IMAGE -- COMMAND")
			}
			request.Name = args[0]
			return s.submit(cmd.Context(), request, dry, output)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Image, "image", "", "The container image to run")
	flags.Int32Var(&request.GPUs, "gpus", 0, "GPUs for each pod")
	flags.StringVar(&request.GPUResource, "gpu-resource", "", "What --gpus asks for; by default the queue's one resource that ends in /gpu")
	flags.StringVar(&request.CPUs, "cpus", "", "CPUs for each pod, such as 4 or 0.5")
	flags.StringVar(&request.Memory, "memory", "", "Memory for each pod, such as 16Gi")
	flags.Int32Var(&request.Pods, "pods", 1, "How many pods run at once")
	flags.StringVar(&request.Time, "time", "", "The time limit, such as 90m, 4h, 1d or 1-12:00:00; by default the queue's")
	flags.StringVar(&request.Priority, "priority", "", "The name of a WorkloadPriorityClass")
	flags.StringVarP(&request.Queue, "queue", "q", "", "The LocalQueue; by default the namespace's only one, or the one named default")
	flags.StringSliceVar(&request.After, "after", nil, "Jobs that must succeed first, as NAME or TYPE/NAME. They must exist, or be in the history")
	dry.addFlag(cmd, "Say when the Job would start, or print it with -o yaml or json, but create nothing")
	complete(cmd, "queue", s.completeNames("localqueues.kueue.x-k8s.io"))
	complete(cmd, "priority", s.completeNames("workloadpriorityclasses.kueue.x-k8s.io"))
	complete(cmd, "after", s.completeNames("jobs.batch"))
	output.addFlag(cmd)
	return cmd
}

func (s *session) submit(ctx context.Context, request submit.Request, dry dryRun, output format) error {
	if err := request.Check(); err != nil {
		return err
	}
	cluster, namespace, err := s.open()
	if err != nil {
		return err
	}
	request.Namespace = namespace
	if err := request.Complete(ctx, cluster); err != nil {
		return err
	}
	job, err := request.Job()
	if err != nil {
		return err
	}
	// A file may be one of a pipeline whose jobs are created together later.
	toFile := bool(dry) && output.structured()
	if !toFile {
		if err := s.checkAfter(ctx, cluster, job); err != nil {
			return err
		}
		if dry {
			return s.trySubmitting(ctx, cluster, job)
		}
	}
	created, err := cluster.Kube.BatchV1().Jobs(job.Namespace).Create(ctx, job, metav1.CreateOptions{DryRun: dry.option()})
	switch {
	case err != nil:
		return notCreated(job, err)
	case toFile:
		// What the server has added, such as a selector with a UID, would keep the file from being created.
		return output.encode(s.Out, job)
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

// checkAfter refuses a job that is neither there nor in the history, since the new job would wait for it for ever. If that cannot be
// found out, the operator tells later.
func (s *session) checkAfter(ctx context.Context, cluster *client.Client, job *batchv1.Job) error {
	dependencies, err := workload.DependenciesIn(job.Annotations)
	for _, d := range dependencies {
		if _, err := s.namedObjects(job.Namespace, []string{d.String()}); err == nil || utilerrors.FilterOut(err, apierrors.IsNotFound) != nil {
			continue
		}
		if gone, err := cluster.WhyGone(ctx, job.Namespace, d.Type, d.Name); err == nil && gone == nil {
			return fmt.Errorf("--after: namespace %s has no %s %q%s", job.Namespace, d.Type, d.Name, spelling.Hint(d.Name, s.names(d.Type, "")))
		}
	}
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
