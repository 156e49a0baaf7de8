package harness

import (
	"context"
	"testing"

	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/test/cluster"
)

// Attach takes the place of Main for a cluster in which Sluice already runs from its own Deployment.
// The closing checks follow the cluster until ctx ends. Tests begin with Parallel or Alone.
func (s *Suite) Attach(ctx context.Context, c *cluster.Cluster) (err error) {
	s.cluster = c
	if s.kueue, err = versioned.NewForConfig(c.Config); err != nil {
		return err
	}
	s.history, err = record(ctx, c.Client, s.kueue)
	return err
}

// Alone begins a test beside which no other runs. Unlike Serial, it leaves the operator to the test.
func (s *Suite) Alone(t *testing.T) *Env {
	t.Helper()
	e := s.newEnv(t)
	t.Cleanup(e.close)
	return e
}
