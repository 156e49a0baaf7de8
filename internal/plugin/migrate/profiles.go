package migrate

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/kube/remote"
)

// inspectProfile is for a worker that names a ClusterProfile. Unlike a Secret, that is not copied: its status belongs to
// a controller that would not keep a copy current.
func (m *Migration) inspectProfile(ctx context.Context, profile, worker string) error {
	if !m.sluice.settings.Enabled(config.MultiKueueClusterProfile) {
		m.block("Sluice would not connect to this worker: turn the feature gate "+config.MultiKueueClusterProfile+" on, or give it a kubeConfig", worker)
		return nil
	}
	_, err := m.resource(remote.ProfileKind).Namespace(m.sluice.Namespace).Get(ctx, profile, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		m.block("This worker would be lost: have its ClusterProfile published in namespace "+m.sluice.Namespace+" too, where Sluice reads it", worker)
		return nil
	}
	return failed("reading the ClusterProfile of", worker, err)
}

// inspectAccessProviders cannot look into an image, so it trusts only a volume to bring a program.
func (m *Migration) inspectAccessProviders() {
	for _, provider := range m.sluice.settings.MultiKueue.AccessProviders() {
		command := provider.ExecConfig.Command
		if !slices.ContainsFunc(m.sluice.mounts, func(mount string) bool { return strings.HasPrefix(command+"/", strings.TrimSuffix(mount, "/")+"/") }) {
			m.block("No volume of Sluice's Deployment has this credential program, so its workers would be lost: mount it, or give --force if your image has it", command)
		}
	}
}
