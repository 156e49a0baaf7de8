// Command image writes the operator's image as an OCI layout, with no container engine. The same programs give the same digest.
//
//	image FOLDER REPOSITORY VERSION ARCH=PROGRAM...
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	if len(os.Args) < 5 {
		fmt.Fprintln(os.Stderr, "usage: image FOLDER REPOSITORY VERSION ARCH=PROGRAM...")
		os.Exit(2)
	}
	if err := write(os.Args[1], os.Args[2], os.Args[3], os.Args[4:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func write(folder, repository, version string, programs []string) error {
	tag, err := name.NewTag(repository + ":" + version)
	if err != nil {
		return err
	}
	var index v1.ImageIndex = empty.Index
	for _, program := range programs {
		arch, path, _ := strings.Cut(program, "=")
		image, err := imageOf(path, arch, version)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	out, err := layout.Write(folder, empty.Index)
	if err != nil {
		return err
	}
	return out.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": version,
		"io.containerd.image.name":          tag.Name(),
	}))
}

func imageOf(path, arch, version string) (v1.Image, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots, rootsErr := layerOf("etc/ssl/certs/ca-certificates.crt", 0o644, publicRoots())
	operator, operatorErr := layerOf("sluice", 0o755, program)
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			// With a number, the kubelet can tell that it is not root.
			User: "65532:65532", Entrypoint: []string{"/sluice"},
			Labels: map[string]string{"org.opencontainers.image.title": "sluice", "org.opencontainers.image.version": version, "org.opencontainers.image.licenses": "Apache-2.0"},
		},
	})
	if err := errors.Join(rootsErr, operatorErr, err); err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, roots, operator)
}

// publicRoots are for worker clusters whose kubeconfig names no CA.
func publicRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil { // A PEM file cannot say what a root is not trusted for.
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

// layerOf returns a layer with one file and the folders above it.
func layerOf(path string, mode int64, content []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	var errs []error
	for i, c := range path {
		if c == '/' {
			errs = append(errs, w.WriteHeader(&tar.Header{Name: path[:i+1], Typeflag: tar.TypeDir, Mode: 0o755}))
		}
	}
	errs = append(errs, w.WriteHeader(&tar.Header{Name: path, Mode: mode, Size: int64(len(content))}))
	_, err := w.Write(content)
	if err := errors.Join(append(errs, err, w.Close())...); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
