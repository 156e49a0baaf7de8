package client

import (
	"context"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/explain/api"
)

// UserName returns the name by which the API server knows the user.
func (c *Client) UserName(ctx context.Context) (string, error) {
	review, err := c.Kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking the API server who you are: %w", err)
	}
	return review.Status.UserInfo.Username, nil
}

// CurrentJobs lists a namespace's unfinished jobs from their Workloads. Unlike an answer of the operator, it never lags behind.
func (c *Client) CurrentJobs(ctx context.Context, namespace string) (*api.Jobs, error) {
	return c.storedJobs(ctx, Scope{Namespace: namespace}, api.Filter{}, api.Basis{})
}

// WithLabels keeps the jobs whose own labels match. A Workload does not have its job's labels, so the jobs are listed, kind by kind.
func (c *Client) WithLabels(ctx context.Context, mapper meta.RESTMapper, jobs []api.Job, selector labels.Selector) ([]api.Job, error) {
	type key struct {
		kind            schema.GroupKind
		namespace, name string
	}
	kindOf := func(job api.Job) schema.GroupKind {
		return schema.FromAPIVersionAndKind(job.APIVersion, job.Kind).GroupKind()
	}
	namespacesOf, matches := map[schema.GroupKind]sets.Set[string]{}, sets.New[key]()
	for _, job := range jobs {
		kind := kindOf(job)
		if namespacesOf[kind] == nil {
			namespacesOf[kind] = sets.New[string]()
		}
		namespacesOf[kind].Insert(job.Namespace)
	}
	for kind, namespaces := range namespacesOf {
		mapping, err := mapper.RESTMapping(kind)
		if err != nil {
			return nil, err
		}
		collect := func(namespace string) error {
			list, err := c.metadata.Resource(mapping.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
			if err != nil {
				return fmt.Errorf("reading the labels of %s: %w", mapping.Resource.Resource, err)
			}
			for _, item := range list.Items {
				matches.Insert(key{kind, item.Namespace, item.Name})
			}
			return nil
		}
		if len(namespaces) > 1 {
			if err := collect(metav1.NamespaceAll); err == nil {
				continue
			} else if !apierrors.IsForbidden(err) {
				return nil, err
			}
		}
		for namespace := range namespaces {
			if err := collect(namespace); err != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(jobs, func(job api.Job) bool { return !matches.Has(key{kindOf(job), job.Namespace, job.Name}) }), nil
}
