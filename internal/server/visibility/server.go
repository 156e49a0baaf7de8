// Package visibility serves Kueue's pending-workloads API behind the API server's aggregator. Every replica
// answers from its own engine. Until it is asked, it watches nothing and needs no rights.
package visibility

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/engine"
)

const (
	group       = "visibility.kueue.x-k8s.io"
	subresource = "pendingworkloads"
	summaryKind = "PendingWorkloadsSummary"
)

// versions have the same content. The first is preferred.
var versions = []string{"v1beta2", "v1beta1"}

// APIServices returns the names under which manifests/visibility registers the API.
func APIServices() (names []string) {
	for _, version := range versions {
		names = append(names, version+"."+group)
	}
	return names
}

// Handler serves the API, and passes requests for other paths on to rest. The listener must ask for client certificates.
// Anyone who reaches the port can make the client tokens send requests, so it should not share client's rate limit.
func Handler(client, tokens kubernetes.Interface, view func(func(engine.View)), rest http.Handler) http.Handler {
	guard, lists := newGuard(client, tokens), &lists{view: view}
	mux := http.NewServeMux()
	mux.Handle("/", rest)
	mux.Handle("/apis/", answer(func(*http.Request) (any, error) {
		return nil, apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)
	}))
	document := func(path string, content any) {
		mux.Handle(path, answer(func(r *http.Request) (any, error) {
			_, err := guard.authenticate(r)
			return content, err
		}))
	}
	described := metav1.APIGroup{TypeMeta: discovery("APIGroup"), Name: group}
	for _, version := range versions {
		groupVersion := group + "/" + version
		described.Versions = append(described.Versions, metav1.GroupVersionForDiscovery{GroupVersion: groupVersion, Version: version})
		document("/apis/"+groupVersion, resources(groupVersion))
		for resource, scope := range map[string]string{"clusterqueues": "", "localqueues": "/namespaces/{namespace}"} {
			mux.Handle(fmt.Sprintf("/apis/%s%s/%s/{name}/%s", groupVersion, scope, resource, subresource), answer(func(r *http.Request) (any, error) {
				asked := authorizationv1.ResourceAttributes{
					Verb: "get", Group: group, Version: version, Resource: resource, Subresource: subresource,
					Namespace: r.PathValue("namespace"), Name: r.PathValue("name"),
				}
				if err := guard.authorize(r, asked); err != nil {
					return nil, err
				}
				items, err := lists.pending(asked.Namespace, asked.Name, r.URL.Query())
				return summary{TypeMeta: metav1.TypeMeta{APIVersion: groupVersion, Kind: summaryKind}, Items: items}, err
			}))
		}
	}
	described.PreferredVersion = described.Versions[0]
	document("/apis/"+group, described)
	document("/apis", metav1.APIGroupList{TypeMeta: discovery("APIGroupList"), Groups: []metav1.APIGroup{described}})
	// Nothing here can be written, so no client needs a schema. The aggregator logs an error if these are missing.
	document("/openapi/v2", json.RawMessage(`{"swagger": "2.0", "info": {"title": "Sluice", "version": "v1beta2"}, "paths": {}}`))
	document("/openapi/v3", json.RawMessage(`{"paths": {}}`))
	return mux
}

func discovery(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func resources(groupVersion string) metav1.APIResourceList {
	list := metav1.APIResourceList{TypeMeta: discovery("APIResourceList"), GroupVersion: groupVersion}
	for _, queues := range []metav1.APIResource{
		{Name: "clusterqueues", SingularName: "clusterqueue", Kind: "ClusterQueue", Verbs: metav1.Verbs{}},
		{Name: "localqueues", SingularName: "localqueue", Kind: "LocalQueue", Verbs: metav1.Verbs{}, Namespaced: true},
	} {
		list.APIResources = append(list.APIResources, queues,
			metav1.APIResource{Name: queues.Name + "/" + subresource, Kind: summaryKind, Verbs: metav1.Verbs{"get"}, Namespaced: queues.Namespaced})
	}
	return list
}

// answer replies to a GET with JSON: the result, or the error as a Status.
type answer func(*http.Request) (any, error)

func (a answer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var (
		result any
		err    error = apierrors.NewMethodNotSupported(schema.GroupResource{Group: group, Resource: subresource}, r.Method)
	)
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		result, err = a(r)
	}
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		known, _ := errors.AsType[*apierrors.StatusError](err)
		status := cmp.Or(known, apierrors.NewInternalError(err)).ErrStatus
		status.TypeMeta, result = discovery("Status"), &status
		w.WriteHeader(int(status.Code))
	}
	if err := json.NewEncoder(w).Encode(result); err != nil {
		klog.FromContext(r.Context()).V(2).Info("The caller did not take the pending Workloads", "err", err)
	}
}
