package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/sluice/sluice/internal/kube/loop"
)

const (
	longestLogin = 30 * time.Second
	// A program may print the same credential until that has nearly expired, so it is asked at most this often.
	fastestRenewal = time.Second
	largestStdout  = 256 << 10
	largestStderr  = 2 << 10
)

// errNewCertificate ends a Link, because a socket keeps the certificate that it was opened with.
var errNewCertificate = errors.New("the client certificate has been renewed")

// loginError says why a program gave no credential. Its summary is fit for a status, and the rest only for the log.
type loginError struct{ summary, stderr string }

func (e *loginError) Error() string {
	if e.stderr == "" {
		return e.summary
	}
	return fmt.Sprintf("%s: %s", e.summary, e.stderr)
}

// login gets the credential for one worker from a program, by the protocol of kubectl's credential plugins. The client-go
// runner of those is not used: nothing can stop a program that hangs there, and all workers of a provider would wait for it.
type login struct {
	provider AccessProvider
	cluster  *clientauth.Cluster
	// current outlasts a Link, so that the program does not run at each try to reach a worker that is down.
	current atomic.Pointer[clientauth.ExecCredentialStatus]
	// refused means that the worker no longer accepts the current credential.
	refused atomic.Bool
}

// authorize returns config with a credential. Its token follows the renewals.
func (l *login) authorize(ctx context.Context, config *rest.Config) (*rest.Config, error) {
	credential := l.current.Load()
	if credential == nil || l.refused.Load() || credential.ExpirationTimestamp != nil && time.Now().After(credential.ExpirationTimestamp.Time) {
		var err error
		if credential, err = l.run(ctx); err != nil {
			return nil, err
		}
		l.current.Store(credential)
		l.refused.Store(false)
	}
	config = rest.CopyConfig(config)
	config.CertData, config.KeyData = []byte(credential.ClientCertificateData), []byte(credential.ClientKeyData)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return bearer{l, next} })
	return config, nil
}

// bearer sends the present token of a login.
type bearer struct {
	login *login
	next  http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	if token := b.login.current.Load().Token; token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return b.next.RoundTrip(request)
}

// renew replaces the credential before it expires, until ctx ends or the Link has to. While the program fails, the old
// credential stays in use for as long as the worker accepts it.
func (l *login) renew(ctx context.Context) error {
	var lastFailure string
	for pause := fastestRenewal; ; {
		old := l.current.Load()
		if old.ExpirationTimestamp == nil {
			<-ctx.Done()
			return context.Cause(ctx)
		}
		if loop.Sleep(ctx, max(time.Until(old.ExpirationTimestamp.Time)*3/4, pause)) != nil {
			return context.Cause(ctx)
		}
		credential, err := l.run(ctx)
		if err != nil {
			if ctx.Err() == nil && err.Error() != lastFailure {
				klog.FromContext(ctx).Error(err, "The credential for a worker cannot be renewed")
			}
			pause, lastFailure = slowestRetry, err.Error()
			continue
		}
		pause, lastFailure = fastestRenewal, ""
		l.current.Store(credential)
		if credential.ClientCertificateData != old.ClientCertificateData {
			return errNewCertificate
		}
	}
}

// run runs the program once. An error never quotes its standard output, which may have a credential.
func (l *login) run(ctx context.Context) (*clientauth.ExecCredentialStatus, error) {
	program := l.provider.ExecConfig
	request := clientauth.ExecCredential{TypeMeta: metav1.TypeMeta{APIVersion: program.APIVersion, Kind: "ExecCredential"}}
	if program.ProvideClusterInfo {
		request.Spec.Cluster = l.cluster
	}
	info, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, longestLogin)
	defer cancel()
	stdout, stderr := &head{limit: largestStdout}, &head{limit: largestStderr}
	cmd := exec.CommandContext(ctx, program.Command, program.Args...)
	// Without a WaitDelay, a child of the program that keeps the pipes open would be waited for.
	cmd.Stdout, cmd.Stderr, cmd.Env, cmd.WaitDelay = stdout, stderr, os.Environ(), time.Second
	for _, variable := range program.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Env = append(cmd.Env, "KUBERNETES_EXEC_INFO="+string(info))
	var credential *clientauth.ExecCredentialStatus
	var fault string
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		credential, fault = parseCredential(stdout.data, request.TypeMeta)
	case ctx.Err() != nil:
		fault = fmt.Sprintf("has not ended within %s", longestLogin)
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		fault = "is not in the operator's container, or needs an interpreter or a library that is not"
	case cmd.ProcessState != nil:
		fault = fmt.Sprintf("ends with %s; the operator's log has its error", cmd.ProcessState)
	default:
		fault = "cannot be started: " + err.Error()
	}
	if fault != "" {
		return nil, &loginError{fmt.Sprintf("the program %s of access provider %q %s", program.Command, l.provider.Name, fault), string(bytes.TrimSpace(stderr.data))}
	}
	return credential, nil
}

// parseCredential returns the credential that a program has printed, or else the rest of a sentence about that program.
func parseCredential(output []byte, want metav1.TypeMeta) (*clientauth.ExecCredentialStatus, string) {
	// The versions v1 and v1beta1 have the same fields.
	var answer clientauth.ExecCredential
	if json.Unmarshal(output, &answer) != nil || answer.TypeMeta != want || answer.Status == nil {
		return nil, "does not print an ExecCredential of " + want.APIVersion + " with a status"
	}
	credential := answer.Status
	switch certificate, key := []byte(credential.ClientCertificateData), []byte(credential.ClientKeyData); {
	case !usableToken(credential.Token):
		return nil, "prints a token with a space, a line break or another character that no token has"
	case !usableCertificate(certificate, key):
		return nil, "prints a clientCertificateData and clientKeyData that are not a PEM certificate and its key"
	case credential.Token == "" && len(certificate) == 0:
		return nil, "prints neither a token nor a client certificate"
	}
	return credential, ""
}

// head keeps the beginning of what is written to it.
type head struct {
	data  []byte
	limit int
}

func (h *head) Write(data []byte) (int, error) {
	h.data = append(h.data, data[:min(len(data), h.limit-len(h.data))]...)
	return len(data), nil
}
