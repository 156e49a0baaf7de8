package visibility

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	authenticated "k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/request/union"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

const (
	// The API server publishes here how to recognise its aggregator and its users' certificates.
	trustConfigMap = "extension-apiserver-authentication"
	// What was read there, and each permission that was given, is kept for this long.
	maxAge = 10 * time.Second
	// After a read that failed, the next comes no sooner than this.
	retryAfter    = time.Second
	answersKept   = 1024
	reviewTimeout = 10 * time.Second
)

// guard leaves to the API server who a caller is, and what it may read.
type guard struct {
	client, tokens kubernetes.Interface
	// allowed has the questions that were answered with yes.
	allowed *cache.LRUExpireCache

	mu sync.Mutex // guards the last read of trustConfigMap
	// trusted outlasts a failure, since an API that seems to be down holds up the deletion of namespaces.
	trusted  authenticator.Request
	failure  error
	nextRead time.Time
}

func newGuard(client, tokens kubernetes.Interface) *guard {
	return &guard{client: client, tokens: tokens, allowed: cache.NewLRUExpireCache(answersKept)}
}

func (g *guard) authenticate(r *http.Request) (user.Info, error) {
	ctx, cancel := context.WithTimeout(r.Context(), reviewTimeout)
	defer cancel()
	trusted, err := g.authenticator(ctx)
	if trusted == nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("Sluice cannot tell who asks; is manifests/visibility applied? %v", err))
	}
	caller, ok, err := trusted.AuthenticateRequest(r.WithContext(ctx))
	if !ok {
		klog.FromContext(ctx).V(2).Info("Refusing an unknown caller", "err", err)
		return nil, apierrors.NewUnauthorized("Unauthorized")
	}
	return caller.User, nil
}

// authenticator returns the last one that could be read, or else why there is none.
func (g *guard) authenticator(ctx context.Context) (authenticator.Request, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Now().After(g.nextRead) {
		// Other callers get the same result, so this one's leaving must not spoil it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
		defer cancel()
		trusted, err := g.readTrust(ctx)
		if g.failure, g.nextRead = err, time.Now().Add(retryAfter); err == nil {
			g.trusted, g.nextRead = trusted, time.Now().Add(maxAge)
		}
	}
	return g.trusted, g.failure
}

func (g *guard) readTrust(ctx context.Context) (authenticator.Request, error) {
	published, err := g.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, trustConfigMap, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	lists := map[string]headerrequest.StaticStringSlice{}
	for _, key := range []string{"allowed-names", "username-headers", "uid-headers", "group-headers", "extra-headers-prefix"} {
		var list headerrequest.StaticStringSlice
		if text := published.Data["requestheader-"+key]; text != "" {
			if err := json.Unmarshal([]byte(text), &list); err != nil {
				return nil, fmt.Errorf("requestheader-%s in ConfigMap %s: %w", key, trustConfigMap, err)
			}
		}
		lists[key] = list
	}
	return authenticated.NewAuthenticatedGroupAdder(union.New(
		headerrequest.NewDynamicVerifyOptionsSecure(signedBy(published.Data["requestheader-client-ca-file"]),
			lists["allowed-names"], lists["username-headers"], lists["uid-headers"], lists["group-headers"], lists["extra-headers-prefix"]),
		x509request.NewDynamic(signedBy(published.Data["client-ca-file"]), x509request.CommonNameUserConversion),
		bearertoken.New(authenticator.TokenFunc(g.reviewToken)),
	)), nil
}

// signedBy accepts no certificate if the bundle has none.
func signedBy(bundle string) x509request.VerifyOptionFunc {
	opts := x509request.DefaultVerifyOptions()
	opts.Roots = x509.NewCertPool()
	usable := opts.Roots.AppendCertsFromPEM([]byte(bundle))
	return func() (x509.VerifyOptions, bool) { return opts, usable }
}

func (g *guard) reviewToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	review, err := g.tokens.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !review.Status.Authenticated {
		return nil, false, err
	}
	found := review.Status.User
	caller := &user.DefaultInfo{Name: found.Username, UID: found.UID, Groups: found.Groups, Extra: map[string][]string{}}
	for key, values := range found.Extra {
		caller.Extra[key] = values
	}
	return &authenticator.Response{User: caller}, true, nil
}

// admit returns nil if the caller may do what it asks.
func (g *guard) admit(r *http.Request, asked authorizationv1.ResourceAttributes) error {
	caller, err := g.authenticate(r)
	if err != nil {
		return err
	}
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: caller.GetName(), UID: caller.GetUID(), Groups: caller.GetGroups(), Extra: map[string]authorizationv1.ExtraValue{}, ResourceAttributes: &asked,
	}
	for key, values := range caller.GetExtra() {
		spec.Extra[key] = values
	}
	question, _ := json.Marshal(spec) // Strings always encode.
	if _, found := g.allowed.Get(string(question)); found {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), reviewTimeout)
	defer cancel()
	review, err := g.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	switch {
	case err != nil:
		return apierrors.NewServiceUnavailable(fmt.Sprintf("asking for the rights of %s: %v", spec.User, err))
	case !review.Status.Allowed:
		return apierrors.NewForbidden(schema.GroupResource{Group: group, Resource: asked.Resource}, asked.Name,
			fmt.Errorf("user %q cannot get %s/%s", spec.User, asked.Resource, subresource))
	}
	g.allowed.Add(string(question), nil, maxAge)
	return nil
}
