package client

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/capacity"
	"github.com/sluice/sluice/internal/inventory"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/manifests"
)

// Nodes counts what the nodes have free. It takes the rights of sluice-batch-admin in the whole cluster, and is Forbidden without them.
func (c *Client) Nodes(ctx context.Context) (*api.Nodes, error) {
	return capacity.Read(ctx, c.Kube, c.Sluice, c.deviceMappings)
}

// Racks asks the operator what the flavors and racks of a namespace's queues have free, which takes rights in that namespace only.
// The answer has no single nodes. It has no flavors either unless one of them has a Topology.
func (c *Client) Racks(ctx context.Context, namespace string) (*api.Nodes, error) {
	nodes := new(api.Nodes)
	return nodes, c.askOrFail(ctx, namespace, sluice.QueueReviewSpec{Question: sluice.QuestionNodes}, nodes)
}

// deviceMappings returns none if the configuration is not where the manifests put it. Devices then count under their classes' own names.
func (c *Client) deviceMappings(ctx context.Context) (none inventory.Config, _ error) {
	stored, err := c.Kube.CoreV1().ConfigMaps(manifests.Namespace).Get(ctx, manifests.ConfigMapName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return none, nil
	} else if err != nil {
		return none, fmt.Errorf("reading the operator's configuration: %w", err)
	}
	settings, err := config.Parse([]byte(stored.Data[manifests.ConfigKey]), config.Built{Frameworks: builtin.AllFrameworks()})
	if err != nil {
		return none, fmt.Errorf("the operator's configuration, which names the devices: %w", err)
	}
	return settings.Devices(), nil
}
