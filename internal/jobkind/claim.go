package jobkind

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// DeepestNesting is how many owners are followed from a job.
const DeepestNesting = 10

// ErrTooDeep means that a job's owners form a cycle or too long a chain.
var ErrTooDeep = fmt.Errorf("the job's chain of owners is a cycle, or longer than %d", DeepestNesting)

// Claim is the answer to whether a job is ours. The webhooks and the controller share it.
type Claim struct {
	// Selected is whether jobs in this namespace are queued at all.
	Selected bool
	// Ancestor is the topmost owner that is queued, and whose Workload therefore covers the job.
	Ancestor *Job
	// Managed is whether the job needs a Workload of its own.
	Managed bool
}

// Claim decides whether job is ours.
func (r *Registry) Claim(ctx context.Context, job *Job) (Claim, error) {
	selected, err := r.Selects(ctx, job.Namespace)
	if err != nil || !selected {
		return Claim{}, err
	}
	ancestor, err := r.queuedAncestor(ctx, job)
	return Claim{Selected: true, Ancestor: ancestor, Managed: ancestor == nil && r.wantsQueue(job)}, err
}

func (r *Registry) wantsQueue(job *Job) bool { return r.ManageUnlabelled || job.Queue() != "" }

func namespaceSelector(opts Options) *metav1.LabelSelector {
	selector := new(metav1.LabelSelector)
	if opts.NamespaceSelector != nil {
		selector = opts.NamespaceSelector.DeepCopy()
	}
	selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem, opts.Namespace},
	})
	return selector
}

// Selects reports whether jobs in a namespace are queued.
func (r *Registry) Selects(ctx context.Context, name string) (bool, error) {
	namespace, err := r.namespaces.Get(name)
	if err != nil {
		namespace, err = r.kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading namespace %s: %w", name, err)
	}
	return r.selector.Matches(labels.Set(namespace.Labels)), nil
}

// ControllerOf returns the controller reference of obj and the store of its kind, or nils if no kind
// that is queued controls it.
func (r *Registry) ControllerOf(obj metav1.Object) (*metav1.OwnerReference, *Store) {
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
		if store := r.Store(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()); store != nil {
			return owner, store
		}
	}
	return nil, nil
}

func (r *Registry) queuedAncestor(ctx context.Context, job *Job) (*Job, error) {
	var topmost *Job
	for range DeepestNesting + 1 {
		owner, store := r.ControllerOf(job)
		if owner == nil {
			return topmost, nil
		}
		name := cache.NewObjectName(job.Namespace, owner.Name)
		if job = store.Cached(name); job == nil || job.UID != owner.UID {
			var err error
			if job, err = store.Live(ctx, name); err != nil || job == nil || job.UID != owner.UID {
				return topmost, err
			}
		}
		if r.wantsQueue(job) {
			topmost = job
		}
	}
	return nil, ErrTooDeep
}
