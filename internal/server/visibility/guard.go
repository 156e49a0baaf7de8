package visibility

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	authenticated "k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/request/union"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/server/auth"
)

const (
	// The API server publishes here how to recognise its aggregator and its users' certificates.
	trustConfigMap = "extension-apiserver-authentication"
	// That ConfigMap, and each permission that was granted, is cached for this long.
	maxAge = 10 * time.Second
	// After a read that failed, the next comes no sooner than this.
	retryAfter = time.Second
	// A request waits this long for the ConfigMap to be read again. After that it is judged by the cached one.
	refreshWait   = time.Second
	reviewTimeout = 10 * time.Second
)

// guard authenticates callers with k8s.io/apiserver's authenticators, and asks the API server what they may read.
//
// It reads trustConfigMap on demand, because only the optional manifests/visibility lets the operator read it.
// k8s.io/apiserver's request-header and client-CA controllers watch it instead. Without that right, they sent
// 1,158 refused requests and logged 579 errors in a simulated hour. They also go on trusting a CA whose key was removed.
type guard struct {
	client, tokens kubernetes.Interface
	rights         *auth.Rights
	reads          singleflight.Group
	last           atomic.Pointer[trust]
}

// trust is what is known after a read of trustConfigMap.
type trust struct {
	// callers is kept when a read fails, since an aggregated API that seems to be down blocks the deletion of namespaces.
	callers  authenticator.Request
	failure  error
	nextRead time.Time
}

func newGuard(client, tokens kubernetes.Interface) *guard {
	g := &guard{client: client, tokens: tokens, rights: auth.New(client, auth.Keep{Yes: maxAge})}
	g.last.Store(new(trust))
	return g
}

func (g *guard) authenticate(r *http.Request) (user.Info, error) {
	ctx, cancel := context.WithTimeout(r.Context(), reviewTimeout)
	defer cancel()
	trusted := g.trust(ctx)
	if trusted.callers == nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("Sluice cannot tell who asks; is manifests/visibility applied? %v", trusted.failure))
	}
	caller, ok, err := trusted.callers.AuthenticateRequest(r.WithContext(ctx))
	if !ok {
		klog.FromContext(ctx).V(2).Info("Refusing an unknown caller", "err", err)
		return nil, apierrors.NewUnauthorized("Unauthorized")
	}
	return caller.User, nil
}

// trust reads the ConfigMap again if that is due. All requests share one read, which goes on if they are cancelled.
func (g *guard) trust(ctx context.Context) *trust {
	last := g.last.Load()
	if time.Now().Before(last.nextRead) {
		return last
	}
	read := g.reads.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
		defer cancel()
		if callers, err := g.readTrust(ctx); err != nil {
			g.last.Store(&trust{g.last.Load().callers, err, time.Now().Add(retryAfter)})
		} else {
			g.last.Store(&trust{callers, nil, time.Now().Add(maxAge)})
		}
		return nil, nil
	})
	var tooSlow <-chan time.Time
	if last.callers != nil {
		tooSlow = time.After(refreshWait)
	}
	select {
	case <-read:
	case <-tooSlow:
	}
	return g.last.Load()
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
	found, err := auth.Bearer(ctx, g.tokens, token)
	if found == nil {
		return nil, false, err
	}
	caller := &user.DefaultInfo{Name: found.Username, UID: found.UID, Groups: found.Groups, Extra: map[string][]string{}}
	for key, values := range found.Extra {
		caller.Extra[key] = values
	}
	return &authenticator.Response{User: caller}, true, nil
}

// authorize returns nil if the caller may do what it asks.
func (g *guard) authorize(r *http.Request, asked authorizationv1.ResourceAttributes) error {
	caller, err := g.authenticate(r)
	if err != nil {
		return err
	}
	who := authenticationv1.UserInfo{Username: caller.GetName(), UID: caller.GetUID(), Groups: caller.GetGroups(), Extra: map[string]authenticationv1.ExtraValue{}}
	for key, values := range caller.GetExtra() {
		who.Extra[key] = values
	}
	ctx, cancel := context.WithTimeout(r.Context(), reviewTimeout)
	defer cancel()
	switch allowed, err := g.rights.Allow(ctx, who, asked); {
	case err != nil:
		return apierrors.NewServiceUnavailable(err.Error())
	case !allowed:
		return apierrors.NewForbidden(schema.GroupResource{Group: group, Resource: asked.Resource}, asked.Name,
			fmt.Errorf("user %q cannot get %s/%s", who.Username, asked.Resource, subresource))
	}
	return nil
}
