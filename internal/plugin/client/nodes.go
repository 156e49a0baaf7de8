package client

import (
	"context"

	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/explain/capacity"
)

// Nodes counts what the nodes have free. It takes the rights of sluice-batch-admin in the whole cluster, and is Forbidden without them.
func (c *Client) Nodes(ctx context.Context) (*api.Nodes, error) {
	return capacity.Read(ctx, c.Kube, c.Sluice)
}
