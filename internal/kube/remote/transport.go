package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

// ErrDisconnected ends the requests of a Link that has ended. A write among them may have been stored.
var ErrDisconnected = errors.New("the worker is disconnected")

var errRedirected = errors.New("the server answers with a redirect, which is not followed")

const largestErrorBody = 1 << 20

// transport carries the requests of one Link, over sockets that nothing else shares and that close with it.
type transport struct {
	next http.RoundTripper
	// link ends with the Link.
	link context.Context
	// pingNow has the Link check the worker at once, after a request has failed.
	pingNow chan<- struct{}
}

func newTransport(ctx context.Context, config *rest.Config, pingNow chan<- struct{}) (http.RoundTripper, error) {
	secure, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: callTimeout}).DialContext)
	context.AfterFunc(ctx, dialer.CloseAll)
	sockets := utilnet.SetTransportDefaults(&http.Transport{
		TLSClientConfig: secure, TLSHandshakeTimeout: callTimeout, DisableCompression: config.DisableCompression, Proxy: config.Proxy,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, address)
		},
	})
	return rest.HTTPWrappersForConfig(config, &transport{next: sockets, link: ctx, pingNow: pingNow})
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.link.Err() != nil {
		return nil, ErrDisconnected
	}
	response, err := t.next.RoundTrip(request)
	switch {
	case err != nil && t.link.Err() != nil:
		return nil, ErrDisconnected
	case err != nil:
		select {
		case t.pingNow <- struct{}{}:
		default:
		}
		return nil, err
	case response.StatusCode < http.StatusMultipleChoices:
		return response, nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, largestErrorBody))
	_ = response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		// The token would be sent along, to an address that nobody has checked.
		return nil, errRedirected
	} else if err != nil {
		return nil, err
	}
	// A gateway may quote the request, and client-go puts the body in its error.
	if token, sent := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer "); sent {
		body = bytes.ReplaceAll(body, []byte(token), []byte("REDACTED"))
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}

// explain says why the objects called what could not be read. The text goes into a status, so it quotes nothing from
// the error and stays the same as long as the cause does.
func explain(err error, what string) string {
	var (
		status      apierrors.APIStatus
		certificate *tls.CertificateVerificationError
		lookup      *net.DNSError
		network     net.Error
		program     *loginError
	)
	switch {
	case errors.As(err, &program):
		return program.summary
	case apierrors.IsUnauthorized(err):
		return "the server does not accept the credential"
	case apierrors.IsForbidden(err):
		return "the credential may not get, list and watch " + what + " in all namespaces"
	case apierrors.IsNotFound(err):
		return "the server does not serve " + what
	case errors.Is(err, errRedirected):
		return errRedirected.Error()
	case errors.As(err, &certificate):
		return "the server's certificate has expired, is for another name, or is not signed by certificate-authority-data"
	case errors.As(err, &lookup):
		return "the server's name does not resolve"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the connection is refused"
	case errors.As(err, &network) && network.Timeout() || apierrors.IsTimeout(err):
		return "the server does not answer in time"
	case errors.As(err, &status):
		return fmt.Sprintf("the server answers with status %d", status.Status().Code)
	default:
		return "the connection breaks, or the answer cannot be read; the operator's log has the error"
	}
}
