package pods

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/kube/leader"
)

// CatchUp returns once the cache of queued pods is as fresh as a live read made after the call. It fails if that is still being filled.
func (c *Controller) CatchUp(ctx context.Context, client metadata.Interface) error {
	return leader.CatchUpSelected(ctx, client, podResource, metav1.ListOptions{LabelSelector: gatedpods.ManagedLabel + "=true"}, c.pods.GetStore())
}
