package dashboard

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/job/jobkind"
)

// maxFound bounds how many jobs of one name are explained, since each takes several requests.
const maxFound = 20

// findView is the data of the page for the jobs of one name.
type findView struct {
	Items []*api.Why `json:"items"`
	// Omitted counts the jobs beyond maxFound.
	Omitted int `json:"omitted,omitempty"`
	// Unread are the resources that the user may not list.
	Unread []string `json:"unread,omitempty"`
}

// find explains the jobs of one name, of every kind, also those that have no Workload and so are in no list.
func (s *source) find(ctx context.Context, r *http.Request) (*findView, error) {
	found := &findView{Items: []*api.Why{}}
	kinds, mayListCustom, err := s.kindsOfJob(ctx)
	if err != nil {
		return nil, err
	}
	resources, err := s.resourcesOf(kinds)
	if err != nil {
		return nil, err
	}
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, r.PathValue("name")).String()}
	for _, resource := range resources {
		list, err := s.dynamic.Resource(resource).Namespace(s.scope.Listed()).List(ctx, named)
		if apierrors.IsForbidden(err) {
			found.Unread = append(found.Unread, resource.Resource)
			continue
		} else if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.Resource, err)
		}
		room := min(len(list.Items), maxFound-len(found.Items))
		found.Omitted += len(list.Items) - room
		for i := range room {
			why, err := s.client.Why(ctx, &list.Items[i])
			if err != nil {
				return nil, err
			}
			found.Items = append(found.Items, why)
		}
	}
	if !mayListCustom {
		found.Unread = append(found.Unread, "the kinds that JobKinds describe")
	}
	return found, nil
}

// kindsOfJob returns the built-in kinds, and those of the JobKinds if the user may list them.
func (s *source) kindsOfJob(ctx context.Context) (kinds sets.Set[schema.GroupKind], mayListCustom bool, _ error) {
	catalog, err := builtin.NewCatalog(jobkind.Options{})
	if err != nil {
		return nil, false, err
	}
	maps.DeleteFunc(catalog.Builtin, func(_ schema.GroupKind, listing jobkind.Listing) bool { return listing.Framework == "" })
	kinds = sets.KeySet(catalog.Builtin)
	custom, err := s.client.Sluice.SluiceV1alpha1().JobKinds().List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return kinds, false, nil
	} else if err != nil {
		return nil, false, fmt.Errorf("listing JobKinds: %w", err)
	}
	for _, described := range custom.Items {
		kinds.Insert(schema.GroupKind{Group: described.Spec.Group, Kind: described.Spec.Kind})
	}
	return kinds, true, nil
}

// resourcesOf returns the resources of those kinds that the cluster serves, sorted by name.
func (s *source) resourcesOf(kinds sets.Set[schema.GroupKind]) (resources []schema.GroupVersionResource, _ error) {
	// A group fails by itself when its aggregated API server is away, and no kind of job is served by one.
	groups, err := s.client.Kube.Discovery().ServerPreferredNamespacedResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("asking the cluster for its kinds: %w", err)
	}
	for _, group := range groups {
		for _, served := range group.APIResources {
			if kind := schema.FromAPIVersionAndKind(group.GroupVersion, served.Kind); kinds.Has(kind.GroupKind()) {
				resources = append(resources, kind.GroupVersion().WithResource(served.Name))
			}
		}
	}
	slices.SortFunc(resources, func(a, b schema.GroupVersionResource) int { return strings.Compare(a.Resource, b.Resource) })
	return resources, nil
}
