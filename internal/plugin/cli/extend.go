package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/resource"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/plugin/submit"
	"github.com/sluice/sluice/internal/workload"
)

// answerTimeout is how long extend waits for the operator.
const answerTimeout = 30 * time.Second

// extension is what was granted to one job. Its JSON is stable: fields are only ever added.
type extension struct {
	api.Object
	Seconds int32 `json:"seconds"`
	// End is when the job now reaches its limit.
	End time.Time `json:"end"`
}

func (s *session) extendCommand() *cobra.Command {
	var by string
	var output format
	cmd := &cobra.Command{
		Use:   "extend [TYPE/]NAME... --by DURATION",
		Short: "Give running jobs more time, without a restart",
		Long: `Give running jobs more time, without a restart. Their owner gets it within the queue's maxRunTime and budgets, if that delays
no job that is next (backfill) and crosses no NodeReservation. An administrator, who may patch Workloads, always gets it.`,
		Example:           "  kubectl sluice extend job/train --by 12h",
		ValidArgsFunction: s.completeTarget,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || by == "" {
				return errors.New("say which job and by how much, as in: extend job/NAME --by 12h")
			}
			seconds, err := submit.ParseTime(by)
			if err != nil {
				return fmt.Errorf("--by is %q, but %w", by, err)
			}
			return s.extend(cmd.Context(), args, seconds, output)
		},
	}
	cmd.Flags().StringVar(&by, "by", "", "How much longer they may run, such as 90m, 12h or 1d")
	output.addFlag(cmd)
	return cmd
}

// extend goes on after a failure, and reports all failures at the end.
func (s *session) extend(ctx context.Context, args []string, seconds int32, output format) error {
	cluster, namespace, err := s.open()
	if err != nil {
		return err
	}
	infos, err := s.namedObjects(namespace, s.withJobType(args))
	problems, granted := []error{err}, []extension{}
	for _, info := range infos {
		job := info.Object.(*unstructured.Unstructured)
		x := extension{Object: api.Object{APIVersion: job.GetAPIVersion(), Kind: job.GetKind(), Namespace: info.Namespace, Name: info.Name}, Seconds: seconds}
		if x.End, err = askForTime(ctx, cluster, info, time.Duration(seconds)*time.Second); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", x.Address(), err))
			continue
		}
		granted = append(granted, x)
		if !output.structured() {
			fmt.Fprintln(s.Out, x.Address(), "extended until", timestamp(x.End.Local()))
		}
	}
	if output.structured() {
		problems = append(problems, output.print(s.Out, "ExtensionList", fields{"items": granted}))
	}
	return errors.Join(problems...)
}

// askForTime asks on the Workload or, for a user who may not patch that, on the job. It returns the new end.
func askForTime(ctx context.Context, cluster *client.Client, info *resource.Info, more time.Duration) (end time.Time, _ error) {
	job := info.Object.(*unstructured.Unstructured)
	if job.GetNamespace() == "" || job.GroupVersionKind().Group == kueue.GroupName && job.GetKind() != "Workload" {
		return end, errors.New("it is no job")
	}
	workloads, err := cluster.WorkloadsOf(ctx, job)
	if err != nil {
		return end, err
	}
	wl := workload.ChainOf(workloads).Current
	switch {
	case wl == nil:
		return end, errors.New("it has no Workload of its own; kubectl sluice why says more")
	case workload.Is(wl, workload.Finished):
		return end, errors.New("it has finished")
	case !workload.MayRun(wl):
		return end, fmt.Errorf("it is not running, so set its label %s instead", workload.MaxExecTimeLabel)
	}
	request := more.String() + " " + time.Now().UTC().Format(time.RFC3339Nano)
	_, err = cluster.Sluice.KueueV1beta2().Workloads(wl.Namespace).
		Patch(ctx, wl.Name, types.MergePatchType, mergePatch(wl, fields{workload.AddTimeAnnotation: request}, nil), metav1.PatchOptions{})
	if apierrors.IsForbidden(err) {
		err = patch(info, fields{workload.MoreTimeAnnotation: request}, nil, metav1.PatchOptions{})
	}
	if err != nil {
		return end, err
	}
	return awaitAnswer(ctx, cluster, job, request)
}

func awaitAnswer(ctx context.Context, cluster *client.Client, job *unstructured.Unstructured, request string) (end time.Time, _ error) {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, answerTimeout, true, func(ctx context.Context) (bool, error) {
		workloads, err := cluster.WorkloadsOf(ctx, job)
		for _, wl := range workloads {
			switch x := workload.ExtensionOf(wl); {
			case x.Asked != request && x.Ordered != request:
			case x.Refusal != "":
				return true, errors.New("not extended. " + x.Refusal)
			default:
				end, _ = workload.EndsAt(wl)
				return true, nil
			}
		}
		if err == nil && !slices.ContainsFunc(workloads, workload.MayRun) {
			err = errors.New("it has stopped meanwhile; if it runs again, the request is answered then")
		}
		return false, err
	})
	if wait.Interrupted(err) {
		err = fmt.Errorf("the operator has not answered within %s; the request stands, and an event on the job will tell", answerTimeout)
	}
	return end, err
}
