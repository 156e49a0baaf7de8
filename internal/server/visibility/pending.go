package visibility

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/workload"
)

const defaultLimit, highestLimit = 1000, 100_000

type summary struct {
	metav1.TypeMeta
	Metadata struct{} `json:"metadata"`
	Items    []item   `json:"items"`
}

type item struct {
	Metadata               itemMetadata `json:"metadata"`
	Priority               int32        `json:"priority"`
	LocalQueueName         string       `json:"localQueueName"`
	PositionInClusterQueue int          `json:"positionInClusterQueue"`
	PositionInLocalQueue   int          `json:"positionInLocalQueue"`
}

type itemMetadata struct {
	Name              string                  `json:"name"`
	Namespace         string                  `json:"namespace"`
	CreationTimestamp metav1.Time             `json:"creationTimestamp"`
	OwnerReferences   []metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

type lists struct {
	view func(func(engine.View))
	// mu lets one list be made at a time. The engine is locked only for the copy, which is far quicker than the sort
	// that follows, so callers cannot keep the engine busy.
	mu sync.Mutex
}

// pending returns a page of a LocalQueue or, without a namespace, of a ClusterQueue.
func (l *lists) pending(namespace, name string, query url.Values) ([]item, error) {
	offset, offsetErr := number(query, "offset")
	limit, limitErr := number(query, "limit")
	if err := cmp.Or(offsetErr, limitErr); err != nil {
		return nil, err
	}
	var (
		unsorted engine.Unsorted
		found    bool
		only     types.NamespacedName
		resource = "clusterqueue"
	)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.view(func(v engine.View) {
		if namespace == "" {
			_, found = v.ClusterQueue(name)
			unsorted = v.PendingIn(name)
			return
		}
		only, resource = types.NamespacedName{Namespace: namespace, Name: name}, "localqueue"
		if report, exists := v.LocalQueue(only); exists {
			unsorted, found = v.PendingIn(report.Object.Spec.ClusterQueue), true
		}
	})
	if !found {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: group, Resource: resource}, name)
	}
	return page(unsorted.Sorted(), only, offset, min(cmp.Or(limit, defaultLimit), highestLimit)), nil
}

func number(query url.Values, key string) (int, error) {
	n, err := strconv.Atoi(cmp.Or(query.Get(key), "0"))
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("%s must be a whole number, not %.40q", key, query.Get(key)))
	}
	return n, nil
}

// page returns up to limit items after the first offset. If only names a LocalQueue, both count only its Workloads.
func page(sorted []*kueue.Workload, only types.NamespacedName, offset, limit int) []item {
	items, ahead := []item{}, map[types.NamespacedName]int{}
	for position, wl := range sorted {
		queue := types.NamespacedName{Namespace: wl.Namespace, Name: wl.Spec.QueueName}
		ahead[queue]++
		switch {
		case len(items) >= limit:
			return items
		case only.Name != "" && queue != only:
		case offset > 0:
			offset--
		default:
			items = append(items, itemOf(wl, position, ahead[queue]-1))
		}
	}
	return items
}

func itemOf(wl *kueue.Workload, inClusterQueue, inLocalQueue int) item {
	metadata := itemMetadata{Name: wl.Name, Namespace: wl.Namespace, CreationTimestamp: wl.CreationTimestamp}
	for _, owner := range wl.OwnerReferences {
		metadata.OwnerReferences = append(metadata.OwnerReferences, metav1.OwnerReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID})
	}
	return item{metadata, workload.Priority(wl), wl.Spec.QueueName, inClusterQueue, inLocalQueue}
}
