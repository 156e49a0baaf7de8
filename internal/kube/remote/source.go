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
	"k8s.io/apimachinery/pkg/runtime/schema"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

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
	sourceKind[corev1.Secret]{
		kind: "Secret", nameField: "location",
		newInformer: func(selection func(*metav1.ListOptions)) cache.SharedIndexInformer {
			return coreinformers.NewFilteredSecretInformer(ws.kube, ws.opts.Namespace, 0, nil, selection)
		},
		read: func(secret *corev1.Secret, described string) sourceRead {
			if len(secret.Data[secretKey]) == 0 {
				return unreadable("%s has nothing under the key %q", described, secretKey)
			}
			return sourceRead{content: string(secret.Data[secretKey])}
		},
	}.follow(ctx, cache.NewObjectName(ws.opts.Namespace, name), found)
}

// sourceKind is a kind of object, of type *T, in which the way to a worker may be described.
type sourceKind[T any] struct {
	// nameField is the field of a MultiKueueCluster that names such an object.
	kind, nameField string
	// crd is the resource if it is a custom one, which may not be installed. Otherwise it is empty.
	crd         schema.GroupVersionResource
	newInformer func(selection func(*metav1.ListOptions)) cache.SharedIndexInformer
	// read returns the content of an object. Its messages call the object by the text in described.
	read func(obj *T, described string) sourceRead
}

// follow is source.follow for one object of the kind.
func (k sourceKind[T]) follow(ctx context.Context, name cache.ObjectName, found func(sourceRead)) {
	if len(content.IsDNS1123Subdomain(name.Name)) > 0 {
		found(unreadable("%s must be the name of a %s in namespace %s", k.nameField, k.kind, name.Namespace))
		<-ctx.Done()
		return
	}
	described := k.kind + " " + name.String()
	for more := true; more; more = loop.Sleep(ctx, slowestRetry) == nil {
		informer := k.newInformer(func(opts *metav1.ListOptions) {
			opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", name.Name).String()
		})
		read := func() {
			if objects := informer.GetStore().List(); len(objects) == 0 {
				found(unreadable("%s does not exist", described))
			} else {
				found(k.read(objects[0].(*T), described))
			}
		}
		// Other trouble with our own API server is no reason to drop a worker.
		switch err := runInformer(ctx, informer, func(*T) { read() }, read); {
		case apierrors.IsNotFound(err) && !k.crd.Empty():
			found(unreadable("%s cannot be read: the CRD %s is not installed, or does not serve %s", described, k.crd.GroupResource(), k.crd.Version))
		case apierrors.IsForbidden(err):
			found(unreadable("The operator may not list and watch %s", described))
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
