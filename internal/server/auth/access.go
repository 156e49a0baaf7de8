// Package auth asks the API server who a caller is, and what it may do.
//
// It sends the two kinds of review itself. k8s.io/apiserver's authenticatorfactory and authorizerfactory do the same,
// but link gRPC and OpenTelemetry. With v0.37.2 of them the operator's resident memory at start was 49 MiB instead
// of 33, and its stripped binary 75 MiB instead of 44.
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

const cacheSize = 1024

// Bearer returns the user of a token, or nil if the token is not valid.
func Bearer(ctx context.Context, client kubernetes.Interface, token string) (*authenticationv1.UserInfo, error) {
	review, err := client.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !review.Status.Authenticated {
		return nil, err
	}
	return &review.Status.User, nil
}

// Keep says for how long an answer of each kind is cached. Zero means not at all.
type Keep struct{ Yes, No time.Duration }

// Rights tells what users may do. It is safe for concurrent use.
type Rights struct {
	client kubernetes.Interface
	keep   Keep
	// answers is keyed by digests, since a caller can make its name and groups as large as a whole request.
	answers *cache.LRUExpireCache
}

// New returns Rights that ask through client.
func New(client kubernetes.Interface, keep Keep) *Rights {
	return &Rights{client: client, keep: keep, answers: cache.NewLRUExpireCache(cacheSize)}
}

// Allow reports whether user may do at least one of anyOf.
func (r *Rights) Allow(ctx context.Context, user authenticationv1.UserInfo, anyOf ...authorizationv1.ResourceAttributes) (bool, error) {
	questions := make([]authorizationv1.SubjectAccessReviewSpec, len(anyOf))
	for i := range anyOf {
		questions[i].ResourceAttributes = &anyOf[i]
	}
	return r.ask(ctx, user, questions...)
}

// AllowPath reports whether user may get a non-resource URL, such as /metrics.
func (r *Rights) AllowPath(ctx context.Context, user authenticationv1.UserInfo, path string) (bool, error) {
	return r.ask(ctx, user, authorizationv1.SubjectAccessReviewSpec{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path}})
}

func (r *Rights) ask(ctx context.Context, user authenticationv1.UserInfo, anyOf ...authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	text, _ := json.Marshal([]any{user, anyOf}) // Strings always encode.
	key := sha256.Sum256(text)
	if allowed, known := r.answers.Get(key); known {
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
		r.answers.Add(key, allowed, keep)
	}
	return allowed
}
