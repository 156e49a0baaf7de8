package submit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/plugin/client"
	"github.com/sluice/sluice/internal/spelling"
)

const defaultQueue = "default"

// Complete chooses the LocalQueue and the GPU resource if r names none, and checks the names that it has.
func (r *Request) Complete(ctx context.Context, cluster *client.Client) error {
	queues, err := cluster.Queues(ctx, client.Scope{Namespace: r.Namespace})
	if err != nil {
		return err
	}
	local, err := r.localQueue(queues.Items)
	if err != nil {
		return err
	}
	r.Queue = local.Name
	if r.GPUs > 0 && r.GPUResource == "" {
		if r.GPUResource, err = gpuResource(queues, local); err != nil {
			return err
		}
	}
	return r.checkPriority(ctx, cluster)
}

func (r *Request) localQueue(queues []api.Queue) (api.Queue, error) {
	locals := map[string]api.Queue{}
	for _, queue := range queues {
		if queue.Kind == api.LocalQueue && queue.Namespace == r.Namespace {
			locals[queue.Name] = queue
		}
	}
	names := sets.List(sets.KeySet(locals))
	switch {
	case len(names) == 0:
		return api.Queue{}, fmt.Errorf("namespace %s has no LocalQueue: choose another with --namespace, or ask an administrator for one", r.Namespace)
	case slices.Contains(names, r.Queue):
		return locals[r.Queue], nil
	case r.Queue != "":
		return api.Queue{}, fmt.Errorf("namespace %s has no LocalQueue %q%s; it has %s", r.Namespace, r.Queue, spelling.Hint(r.Queue, names), strings.Join(names, ", "))
	case len(names) == 1:
		return locals[names[0]], nil
	case slices.Contains(names, defaultQueue):
		return locals[defaultQueue], nil
	}
	return api.Queue{}, fmt.Errorf("namespace %s has several LocalQueues, so choose one with --queue: %s", r.Namespace, strings.Join(names, ", "))
}

// gpuResource returns the one resource of a queue that is named like nvidia.com/gpu. It does not guess among other devices.
func gpuResource(queues *api.Queues, local api.Queue) (string, error) {
	covered, gpus := sets.New[string](), sets.New[string]()
	for _, queue := range queues.Items {
		if queue.Kind != api.ClusterQueue || queue.Name != local.Parent {
			continue
		}
		for _, quota := range queue.Quotas {
			name := string(quota.Resource)
			covered.Insert(name)
			if strings.HasSuffix(name, "/gpu") {
				gpus.Insert(name)
			}
		}
	}
	switch {
	case len(gpus) == 1:
		return sets.List(gpus)[0], nil
	case len(gpus) > 1:
		return "", fmt.Errorf("LocalQueue %q has quota for several kinds of GPU, so choose one with --gpu-resource: %s", local.Name, strings.Join(sets.List(gpus), ", "))
	case len(covered) == 0:
		return "", fmt.Errorf("no quota of LocalQueue %q is known, so name the GPUs with --gpu-resource. %s", local.Name, strings.TrimSpace(local.Inactive+" "+queues.Unanswered))
	}
	return "", fmt.Errorf("LocalQueue %q has no quota for GPUs, only for %s: choose another --queue, or name the device with --gpu-resource",
		local.Name, strings.Join(sets.List(covered), ", "))
}

func (r *Request) checkPriority(ctx context.Context, cluster *client.Client) error {
	if r.Priority == "" {
		return nil
	}
	names, known := r.priorityClasses(ctx, cluster)
	if known && !slices.Contains(names, r.Priority) {
		return fmt.Errorf("there is no WorkloadPriorityClass %q that you may use%s", r.Priority, spelling.Hint(r.Priority, names))
	}
	return nil
}

// priorityClasses returns the classes that the user can choose among. If they are not known, the operator says what is wrong once it sees the Job.
func (r *Request) priorityClasses(ctx context.Context, cluster *client.Client) (names []string, known bool) {
	if classes, err := cluster.Sluice.KueueV1beta2().WorkloadPriorityClasses().List(ctx, metav1.ListOptions{}); err == nil {
		for _, class := range classes.Items {
			names = append(names, class.Name)
		}
		return names, true
	}
	// Most users may not list the classes, but the rules of their queue name them.
	rules, err := cluster.Rules(ctx, r.Namespace, r.Queue)
	if err != nil || len(rules.Items) == 0 {
		return nil, false
	}
	for _, class := range rules.Items[0].PriorityClasses {
		names = append(names, class.Name)
	}
	return names, true
}
