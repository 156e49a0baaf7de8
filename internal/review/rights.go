package review

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

const (
	rightsKept   = 1024
	rightsMaxAge = 10 * time.Second
)

// rights asks the API server who may list what, and keeps its answers for a moment.
type rights struct {
	access authorizationclient.SubjectAccessReviewInterface
	known  *cache.LRUExpireCache
}

func newRights(access authorizationclient.SubjectAccessReviewInterface) *rights {
	return &rights{access: access, known: cache.NewLRUExpireCache(rightsKept)}
}

// asker is a user whom the API server has allowed to ask in a namespace.
type asker struct {
	*rights
	user      authenticationv1.UserInfo
	namespace string
}

func (a asker) mayList(ctx context.Context, resource, namespace string) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: a.user.Username, UID: a.user.UID, Groups: a.user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Group: kueue.GroupName, Resource: resource, Namespace: namespace},
	}
	for key, values := range a.user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	question, _ := json.Marshal(spec) // Strings always encode.
	if allowed, known := a.known.Get(string(question)); known {
		return allowed.(bool), nil
	}
	review, err := a.access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("asking for the rights of %s: %w", a.user.Username, err)
	}
	a.known.Add(string(question), review.Status.Allowed, rightsMaxAge)
	return review.Status.Allowed, nil
}

// reads reports whether the jobs of a namespace may be named. In doubt they may not.
func (a asker) reads(ctx context.Context, namespace string) bool {
	if namespace == a.namespace {
		return true
	}
	allowed, _ := a.mayList(ctx, "workloads", namespace)
	return allowed
}
