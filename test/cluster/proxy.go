package cluster

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Proxy is a way to a cluster's API server, on loopback, that can be cut or stalled.
type Proxy struct {
	// URL takes the place of the server's.
	URL string

	cluster *Cluster
	server  *http.Server

	mu       sync.Mutex // guards the fields below
	cut      bool
	flowing  chan struct{} // closed unless the proxy is stalled
	open     map[*proxied]struct{}
	accepted int
}

// NewProxy starts a proxy that passes each client's own token on. With a namespace, the cluster seems to have objects
// in no other but "default", so that tests which share it can each have it as a worker of their own.
func (c *Cluster) NewProxy(namespace string) (*Proxy, error) {
	certificate, err := tls.LoadX509KeyPair(c.path("server.crt"), c.path("server.key"))
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	var handler http.Handler = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: strings.TrimPrefix(c.Config.Host, "https://")})
		},
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
	}
	if namespace != "" {
		handler = confine(handler, namespace)
	}
	p := &Proxy{
		URL: "https://" + listener.Addr().String(), cluster: c, flowing: make(chan struct{}), open: map[*proxied]struct{}{},
		server: &http.Server{Handler: handler, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, ErrorLog: quiet},
	}
	close(p.flowing)
	go func() { _ = p.server.ServeTLS(gate{listener, p}, "", "") }()
	c.onStop(p.Close)
	return p, nil
}

func confine(next http.Handler, namespace string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, below, namespaced := strings.Cut(r.URL.Path, "/namespaces/")
		if named, _, _ := strings.Cut(below, "/"); namespaced && named != namespace && named != metav1.NamespaceDefault {
			http.NotFound(w, r)
			return
		}
		if query := r.URL.Query(); !namespaced && query.Has("labelSelector") {
			query.Set("fieldSelector", "metadata.namespace="+namespace)
			r.URL.RawQuery = query.Encode()
		}
		next.ServeHTTP(w, r)
	})
}

// Kubeconfig returns one that leads through the proxy, with a new token of an existing service account.
func (p *Proxy) Kubeconfig(ctx context.Context, namespace, serviceAccount string) ([]byte, error) {
	config, err := p.cluster.ConfigFor(ctx, namespace, serviceAccount)
	if err != nil {
		return nil, err
	}
	const name = "worker"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: p.URL, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

// Cut closes every connection, and each new one, until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	p.cut = true
	open := p.open
	p.open = map[*proxied]struct{}{}
	p.mu.Unlock()
	for conn := range open {
		_ = conn.Close()
	}
}

// Stall keeps connections open and accepts new ones, but passes on no byte until Restore. What was sent arrives then.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.flowing:
		p.flowing = make(chan struct{})
	default:
	}
}

// Restore undoes Cut and Stall.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = false
	select {
	case <-p.flowing:
	default:
		close(p.flowing)
	}
}

// Connections returns how many are open now, and how many have ever come.
func (p *Proxy) Connections() (open, ever int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.open), p.accepted
}

// Close ends the proxy for good.
func (p *Proxy) Close() {
	p.Cut()
	_ = p.server.Close()
}

// gate accepts the proxy's connections.
type gate struct {
	net.Listener
	proxy *Proxy
}

func (g gate) Accept() (net.Conn, error) {
	for {
		raw, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		conn, p := &proxied{Conn: raw, proxy: g.proxy}, g.proxy
		conn.alive, conn.end = context.WithCancel(context.Background())
		p.mu.Lock()
		p.accepted++
		p.open[conn] = struct{}{}
		cut := p.cut
		p.mu.Unlock()
		if !cut {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// proxied is a client's connection, below TLS.
type proxied struct {
	net.Conn
	proxy *Proxy
	alive context.Context
	end   context.CancelFunc
}

func (c *proxied) awaitFlow() error {
	c.proxy.mu.Lock()
	flowing := c.proxy.flowing
	c.proxy.mu.Unlock()
	select {
	case <-flowing:
		return nil
	case <-c.alive.Done():
		return net.ErrClosed
	}
}

func (c *proxied) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if err := c.awaitFlow(); err != nil {
		return 0, err
	}
	return n, err
}

func (c *proxied) Write(data []byte) (int, error) {
	if err := c.awaitFlow(); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}

func (c *proxied) Close() error {
	c.end()
	c.proxy.mu.Lock()
	delete(c.proxy.open, c)
	c.proxy.mu.Unlock()
	return c.Conn.Close()
}
