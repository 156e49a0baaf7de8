// Package auth asks the API server who a caller is, and what it may do.
package auth

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
)

const answersKept = 1024

// Bearer returns whom a token stands for, or nil.
func Bearer(ctx context.Context, client kubernetes.Interface, token string) (*authenticationv1.UserInfo, error) {
	review, err := client.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !review.Status.Authenticated {
		return nil, err
	}
	return &review.Status.User, nil
}

// Keep says for how long each answer is remembered.
type Keep struct{ Yes, No time.Duration }

// Rights tells what users may do. It is safe for concurrent use.
type Rights struct {
	client kubernetes.Interface
	keep   Keep
	// known is keyed by digests, since a question can be as large as the request that it came in.
	known *cache.LRUExpireCache
}

// New makes no request.
func New(client kubernetes.Interface, keep Keep) *Rights {
	return &Rights{client: client, keep: keep, known: cache.NewLRUExpireCache(answersKept)}
}

// Allow reports whether user may do at least one of the things.
func (r *Rights) Allow(ctx context.Context, user authenticationv1.UserInfo, anyOf ...authorizationv1.ResourceAttributes) (bool, error) {
	questions := make([]authorizationv1.SubjectAccessReviewSpec, len(anyOf))
	for i := range anyOf {
		questions[i].ResourceAttributes = &anyOf[i]
	}
	return r.ask(ctx, user, questions...)
}

// AllowPath reports whether user may get a path that is no resource.
func (r *Rights) AllowPath(ctx context.Context, user authenticationv1.UserInfo, path string) (bool, error) {
	return r.ask(ctx, user, authorizationv1.SubjectAccessReviewSpec{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path}})
}

func (r *Rights) ask(ctx context.Context, user authenticationv1.UserInfo, anyOf ...authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	text, _ := json.Marshal([]any{user, anyOf}) // Strings always encode.
	key := sha256.Sum256(text)
	if allowed, known := r.known.Get(key); known {
		return allowed.(bool), nil
	}
	extra := map[string]authorizationv1.ExtraValue{}
	for name, values := range user.Extra {
		extra[name] = authorizationv1.ExtraValue(values)
	}
	for _, spec := range anyOf {
		spec.User, spec.UID, spec.Groups, spec.Extra = user.Username, user.UID, user.Groups, extra
		review, err := r.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
		if err != nil {
			return false, fmt.Errorf("asking for the rights of %s: %w", user.Username, err)
		}
		if review.Status.Allowed {
			return r.remember(key, true, r.keep.Yes), nil
		}
	}
	return r.remember(key, false, r.keep.No), nil
}

func (r *Rights) remember(key [sha256.Size]byte, allowed bool, keep time.Duration) bool {
	if keep > 0 {
		r.known.Add(key, allowed, keep)
	}
	return allowed
}
