package simulate

import (
	"context"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/manifests"
)

func isConfiguration(doc *document) bool {
	kind := doc.GroupVersionKind()
	return kind.Group == "config.kueue.x-k8s.io" || kind.Kind == "ConfigMap" && doc.GetName() == manifests.ConfigMapName
}

// configure loads the operator's configuration, and returns the other documents.
func (w *world) configure(ctx context.Context, files []*document) ([]*document, error) {
	text, origin, err := w.findConfiguration(ctx, files)
	if err != nil {
		return nil, err
	}
	var wrapper corev1.ConfigMap
	if yaml.Unmarshal(text, &wrapper) == nil && wrapper.Kind == "ConfigMap" {
		text = []byte(wrapper.Data[manifests.ConfigKey])
	}
	if w.settings, err = config.Parse(text, config.Built{Frameworks: builtin.AllFrameworks()}); err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	w.report.Assumptions = append(w.report.Assumptions, "The operator's configuration is that of "+origin)
	for _, notice := range w.settings.Notices {
		if !notice.AboutWorkers() {
			w.report.Warnings = append(w.report.Warnings, Warning{Code: configuration, Message: origin + ": " + notice.String()})
		}
	}
	w.catalog, err = builtin.NewCatalog(w.settings.Kinds())
	return slices.DeleteFunc(files, isConfiguration), err
}

// findConfiguration returns the first of these: Options.ConfigFile, the last one in the files, the cluster's, the shipped one.
func (w *world) findConfiguration(ctx context.Context, files []*document) (text []byte, origin string, err error) {
	if path := w.opts.ConfigFile; path != "" {
		text, err = os.ReadFile(path)
		return text, path, err
	}
	for _, doc := range slices.Backward(files) {
		if isConfiguration(doc) {
			return jsondoc.Encode(doc.Object), doc.source.String(), nil
		}
	}
	if w.opts.Cluster == nil {
		text, err = manifests.Files.ReadFile("base/config.yaml")
		return text, "the shipped manifests", err
	}
	origin = "ConfigMap " + manifests.Namespace + "/" + manifests.ConfigMapName
	live, err := w.get(ctx, corev1.SchemeGroupVersion.WithKind("ConfigMap"), manifests.Namespace, manifests.ConfigMapName)
	switch {
	case apierrors.IsForbidden(err):
		return nil, "", fmt.Errorf("reading the operator's configuration, which the role sluice-batch-admin may: %w", err)
	case err != nil:
		return nil, "", fmt.Errorf("reading the operator's configuration: %w", err)
	case live == nil:
		return nil, "", fmt.Errorf("the cluster has no %s: give the operator's configuration with --config", origin)
	}
	return jsondoc.Encode(live.Object), origin, nil
}
