package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const injectedMessage = "the fault proxy fails this request"

// proxy stands between one replica and the API server. It has no credentials, and passes the replica's on.
type proxy struct {
	*httptest.Server
	faults   *injector
	upstream httputil.ReverseProxy
	// kill is closed when the replica is to be killed.
	kill chan struct{}
	// sending is held for reading by each write on its way.
	sending sync.RWMutex

	// The injector's mutex guards these.
	doomed  bool
	expired map[string]bool // by resource
}

// startProxy listens on loopback, and speaks HTTP/2 as an API server does.
func startProxy(faults *injector, server *url.URL, transport http.RoundTripper) *proxy {
	silent := log.New(io.Discard, "", 0) // Broken connections are the point.
	p := &proxy{faults: faults, kill: make(chan struct{}), expired: map[string]bool{}}
	p.upstream = httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: transport, ErrorLog: silent}
	p.Server = httptest.NewUnstartedServer(p)
	p.EnableHTTP2, p.Config.ErrorLog = true, silent
	p.StartTLS()
	return p
}

// stop returns once the API server has answered every write that was sent. In a cluster, the
// time for which a dead leader's Lease lasts sees to that.
func (p *proxy) stop() {
	p.CloseClientConnections()
	p.Close()
	p.sending.Lock()
	defer p.sending.Unlock()
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	namespace, id := parsePath(r.URL.Path)
	if p.faults.unavailable(id.resource) {
		fail(w, r, fault{code: http.StatusServiceUnavailable})
		return
	}
	if r.URL.Query().Get("watch") == "true" {
		p.serveWatch(w, r, id.resource)
		return
	}
	scope := p.faults.scope
	// Events have the time in their names, and may be lost in any case.
	if namespace != scope && !strings.HasPrefix(id.name, scope) || id.resource == "events" {
		p.upstream.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if r.Method == http.MethodPost {
		var created metav1.PartialObjectMetadata
		_ = json.Unmarshal(body, &created) // The API server will say what is wrong with it.
		id.name = created.Name
	}
	id.method, id.name = r.Method, strings.TrimPrefix(id.name, scope+"-")
	if base(id.resource) == "workloads" {
		id.name = hashOfUID.ReplaceAllString(id.name, "")
	}

	f, doomed := p.faults.draw(p, id)
	switch {
	case doomed || f.kind == hang:
		<-r.Context().Done()
	case f.kind == killBefore || f.kind == killAfter:
		p.doom(r, f.kind == killAfter)
		<-r.Context().Done()
	case f.kind == loseReply:
		p.send(httptest.NewRecorder(), r)
		if f.code == 0 {
			panic(http.ErrAbortHandler)
		}
		fail(w, r, f)
	case f.kind == refuse || f.kind == throttle:
		fail(w, r, f)
	default:
		p.send(w, r)
	}
}

func (p *proxy) doom(r *http.Request, sendFirst bool) {
	defer close(p.kill)
	if sendFirst {
		p.send(httptest.NewRecorder(), r)
	}
}

// send sees a request through even if its sender dies.
func (p *proxy) send(w http.ResponseWriter, r *http.Request) {
	p.sending.RLock()
	defer p.sending.RUnlock()
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	p.upstream.ServeHTTP(w, r.WithContext(ctx))
}

func fail(w http.ResponseWriter, r *http.Request, f fault) {
	status := statusOf(apierrors.NewGenericServerResponse(f.code, r.Method, schema.GroupResource{}, "", injectedMessage, 0, false))
	if f.retryAfter {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.code)
	_ = json.NewEncoder(w).Encode(status)
}

func statusOf(err *apierrors.StatusError) metav1.Status {
	status := err.Status()
	status.APIVersion, status.Kind, status.Message = "v1", "Status", injectedMessage
	return status
}

func (p *proxy) serveWatch(w http.ResponseWriter, r *http.Request, resource string) {
	ctx, cut := context.WithCancel(r.Context())
	defer cut()
	open := &watch{proxy: p, resource: resource, cut: cut}
	defer p.faults.close(open)
	// A watch that asks for the initial events is a list already.
	if p.faults.open(open) && r.URL.Query().Get("sendInitialEvents") != "true" {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"type": "ERROR", "object": statusOf(apierrors.NewResourceExpired(""))})
		return
	}
	upstream := p.upstream
	upstream.ModifyResponse = func(response *http.Response) error {
		response.Body = events{response.Body, ctx, open}
		return nil
	}
	upstream.ServeHTTP(w, r.WithContext(ctx))
}

// events is the stream of a watch. When it is cut, what has been held back is lost.
type events struct {
	io.ReadCloser
	ctx context.Context
	*watch
}

func (e events) Read(buffer []byte) (int, error) {
	n, err := e.ReadCloser.Read(buffer)
	e.proxy.faults.awaitFlow(e.ctx, e.resource)
	if e.ctx.Err() != nil {
		return 0, io.EOF
	}
	return n, err
}

var (
	resourcePath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+)(/[^/]+)?)?$`)
	hashOfUID    = regexp.MustCompile(`-[0-9a-f]{5}$`)
)

func parsePath(path string) (namespace string, r request) {
	if parts := resourcePath.FindStringSubmatch(path); parts != nil {
		return parts[1], request{resource: parts[2] + parts[4], name: parts[3]}
	}
	return "", request{}
}

// base returns a resource without its subresource.
func base(resource string) string {
	resource, _, _ = strings.Cut(resource, "/")
	return resource
}
