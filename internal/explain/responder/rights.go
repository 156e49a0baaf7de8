package responder

import (
	"context"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/server/auth"
)

const rightsMaxAge = 10 * time.Second

// asker is a user whom the API server has allowed to ask in a namespace.
type asker struct {
	rights    *auth.Rights
	user      authenticationv1.UserInfo
	namespace string
}

func (a asker) mayList(ctx context.Context, resource, namespace string) (bool, error) {
	return a.rights.Allow(ctx, a.user, authorizationv1.ResourceAttributes{Verb: "list", Group: kueue.GroupName, Resource: resource, Namespace: namespace})
}

// mayRead reports whether an answer may name the jobs of a namespace. If the access review fails, it may not.
func (a asker) mayRead(ctx context.Context, namespace string) bool {
	if namespace == a.namespace {
		return true
	}
	allowed, _ := a.mayList(ctx, "workloads", namespace)
	return allowed
}
