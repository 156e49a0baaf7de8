package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/rest"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/loop"
)

const (
	secretKey = "kubeconfig"
	// A file is polled, which works on any file system. A kubelet takes far longer than this to refresh a mounted one.
	fileInterval = time.Second
)

// sourceRead is the content of a kubeconfig or of an entry in a ClusterProfile, or why there is none.
type sourceRead struct{ content, fault string }

func unreadable(format string, args ...any) sourceRead {
	return sourceRead{fault: fmt.Sprintf(format, args...)}
}

// source is where a MultiKueueCluster says that the way to its worker is described.
type source struct {
	// follow calls found at once and whenever the content may have changed, one call at a time, until ctx ends.
	follow func(ctx context.Context, found func(sourceRead))
	parse  func(content []byte) (*access, error)
	// what names the content in a message. The reasons are for a fault of follow and for an error of parse.
	what, reasonUnreadable, reasonRefused string
}

// access is the way to a worker. Unless login is nil, config lacks the credential.
type access struct {
	config *rest.Config
	login  *login
}

// sourceOf returns nil for a ClusterProfile while those are turned off.
func (ws *Workers) sourceOf(spec kueue.ClusterSource) *source {
	switch {
	case spec.KubeConfig != nil:
		return &source{
			follow: func(ctx context.Context, found func(sourceRead)) { ws.followKubeconfig(ctx, *spec.KubeConfig, found) },
			parse:  parseKubeconfig, what: "kubeconfig", reasonUnreadable: reasonUnreadable, reasonRefused: reasonRefused,
		}
	case spec.ClusterProfileRef != nil && ws.opts.Profiles:
		return &source{
			follow: func(ctx context.Context, found func(sourceRead)) {
				ws.followProfile(ctx, spec.ClusterProfileRef.Name, found)
			},
			parse: ws.parseProfile, what: "ClusterProfile", reasonUnreadable: reasonBadProfile, reasonRefused: reasonProfileRefused,
		}
	}
	return nil
}

func selectName(name string) func(*metav1.ListOptions) {
	return func(opts *metav1.ListOptions) {
		opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	}
}

func (ws *Workers) followKubeconfig(ctx context.Context, source kueue.KubeConfig, found func(sourceRead)) {
	if source.LocationType != kueue.LocationPath {
		ws.followSecret(ctx, source.Location, found)
		return
	}
	for more := true; more; more = loop.Sleep(ctx, fileInterval) == nil {
		found(readFile(ws.opts.KubeconfigDir, source.Location))
	}
}

// followSecret watches that Secret alone, so that no other is ever read.
func (ws *Workers) followSecret(ctx context.Context, name string, found func(sourceRead)) {
	if len(content.IsDNS1123Subdomain(name)) > 0 {
		found(unreadable("location must be the name of a Secret in namespace %s", ws.opts.Namespace))
		<-ctx.Done()
		return
	}
	described := fmt.Sprintf("Secret %s/%s", ws.opts.Namespace, name)
	for {
		informer := coreinformers.NewFilteredSecretInformer(ws.kube, ws.opts.Namespace, 0, nil, selectName(name))
		read := func() {
			switch secrets := informer.GetStore().List(); {
			case len(secrets) == 0:
				found(unreadable("%s does not exist", described))
			case len(secrets[0].(*corev1.Secret).Data[secretKey]) == 0:
				found(unreadable("%s has nothing under the key %q", described, secretKey))
			default:
				found(sourceRead{content: string(secrets[0].(*corev1.Secret).Data[secretKey])})
			}
		}
		// Trouble with our own API server is no reason to drop a worker.
		if err := runInformer(ctx, informer, func(*corev1.Secret) { read() }, read); apierrors.IsForbidden(err) {
			found(unreadable("The operator may not list and watch %s", described))
		}
		if loop.Sleep(ctx, slowestRetry) != nil {
			return
		}
	}
}

// readFile reads a regular file below dir. Neither ".." nor a symbolic link leads out of it.
func readFile(dir, path string) sourceRead {
	inside, err := filepath.Rel(dir, path)
	if err != nil || !filepath.IsAbs(path) || !filepath.IsLocal(inside) {
		return unreadable("location must be an absolute path below %s", dir)
	}
	data, err := readInside(dir, inside)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return unreadable("Cannot read %s: %v", path, err)
	}
	return sourceRead{content: string(data)}
}

func readInside(dir, name string) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // Opening a pipe would wait.
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	return io.ReadAll(io.LimitReader(file, largestKubeconfig+1))
}
