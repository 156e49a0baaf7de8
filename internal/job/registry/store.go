package registry

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

const dependencyIndex = "dependency"

// Dependency is something outside a job that its sync reads. Stores index their jobs by it.
type Dependency string

// InNamespace finds the queued jobs of a namespace that have not ended.
func InNamespace(namespace string) Dependency { return Dependency("namespace/" + namespace) }

// OwnedBy finds the jobs that an object controls.
func OwnedBy(uid types.UID) Dependency { return Dependency("owner/" + uid) }

// Adopting finds the jobs that name a prebuilt Workload.
func Adopting(namespace, name string) Dependency {
	return Dependency("prebuilt/" + namespace + "/" + name)
}

// WithPriorityClass finds the jobs that name a PriorityClass or a WorkloadPriorityClass.
func WithPriorityClass(name string) Dependency { return Dependency("class/" + name) }

func dependenciesOf(obj any) ([]string, error) {
	job := obj.(*jobkind.Job)
	var dependencies []string
	if owner := metav1.GetControllerOfNoCopy(job); owner != nil {
		dependencies = append(dependencies, string(OwnedBy(owner.UID)))
	}
	if !job.Whole || job.Outcome != "" {
		return dependencies, nil
	}
	dependencies = append(dependencies, string(InNamespace(job.Namespace)))
	if name := job.Prebuilt(); name != "" {
		dependencies = append(dependencies, string(Adopting(job.Namespace, name)))
	}
	for _, class := range []string{job.Labels[workload.PriorityClassLabel], job.PodPriorityClass()} {
		if class != "" {
			dependencies = append(dependencies, string(WithPriorityClass(class)))
		}
	}
	return dependencies, nil
}

// Store reads the jobs of one kind, from a cache of their views or from the API server.
type Store struct {
	*jobkind.Kind
	Client dynamic.NamespaceableResourceInterface
	// Custom is whether a JobKind describes the kind.
	Custom bool

	// permitted is false while the operator lacks a right or the JobKind is invalid. The cache then stays empty.
	permitted bool
	copied    []string // the keys of the annotations that its views have beyond the usual ones
	informer  cache.SharedIndexInformer
	stop      context.CancelFunc
}

func newStore(client dynamic.Interface, kind *jobkind.Kind, readAll bool, copied []string) (*Store, error) {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, kind.GVR, metav1.NamespaceAll, 0, cache.Indexers{dependencyIndex: dependenciesOf}, nil).Informer()
	s := &Store{Kind: kind, Client: client.Resource(kind.GVR), copied: copied, informer: informer}
	err := informer.SetTransform(func(obj any) (any, error) {
		doc, raw := obj.(*unstructured.Unstructured)
		switch {
		case !raw:
			return obj, nil
		case readAll, jsondoc.At[any](doc.Object, "metadata", "labels", workload.QueueLabel) != nil,
			jsondoc.At[any](doc.Object, "metadata", "annotations", jobkind.InjectedAnnotation) != nil:
			return s.readWithCopied(doc), nil
		default:
			return kind.ReadBrief(doc), nil
		}
	})
	return s, err
}

func (s *Store) readWithCopied(doc *unstructured.Unstructured) *jobkind.Job {
	job := s.Read(doc)
	for _, key := range s.copied {
		if value, set := jsondoc.Lookup[string](doc.Object, "metadata", "annotations", key); set {
			metav1.SetMetaDataAnnotation(&job.ObjectMeta, key, value)
		}
	}
	return job
}

// Synced reports whether the cache has been filled.
func (s *Store) Synced() bool { return s.informer.HasSynced() }

// Cached returns a job from the cache, or nil.
func (s *Store) Cached(name cache.ObjectName) *jobkind.Job {
	obj, _, _ := s.informer.GetStore().GetByKey(name.String()) // An informer's store never fails.
	job, _ := obj.(*jobkind.Job)
	return job
}

// Live returns the whole view of a job as it is stored now, or nil if there is none.
func (s *Store) Live(ctx context.Context, name cache.ObjectName) (*jobkind.Job, error) {
	doc, err := s.Client.Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", s.GVK.Kind, name, err)
	}
	return s.readWithCopied(doc), nil
}

// All returns the cached jobs.
func (s *Store) All() []*jobkind.Job { return views(s.informer.GetStore().List()) }

func views(objects []any) []*jobkind.Job {
	jobs := make([]*jobkind.Job, len(objects))
	for i, obj := range objects {
		jobs[i] = obj.(*jobkind.Job)
	}
	return jobs
}

// JobGoesOn reports whether the cache has the job that controls wl, and that has neither ended nor been deleted.
func (r *Registry) JobGoesOn(wl *kueue.Workload) bool {
	owner := metav1.GetControllerOfNoCopy(wl)
	if owner == nil {
		return false
	}
	store := r.Store(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
	if store == nil {
		return false
	}
	job := store.Cached(cache.NewObjectName(wl.Namespace, owner.Name))
	return job != nil && job.UID == owner.UID && job.DeletionTimestamp == nil && job.Outcome == ""
}
