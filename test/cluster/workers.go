package cluster

import (
	"context"
	"errors"
	"sync"
)

// ManagerAccount is the service account, in Namespace, that the shipped role of a worker is bound to.
const ManagerAccount = "sluice-manager"

// StartWithWorkers starts a cluster and, after it in the result, so many workers, which have the role for a manager.
// They start side by side, and share one build of the operator.
func StartWithWorkers(ctx context.Context, opts Options, workers int) ([]*Cluster, error) {
	clusters, errs := make([]*Cluster, 1+workers), make([]error, 1+workers)
	var starting sync.WaitGroup
	for i := range clusters {
		starting.Go(func() {
			clusters[i], errs[i] = Start(ctx, opts)
			if errs[i] == nil && i > 0 {
				_, errs[i] = clusters[i].Kubectl(ctx, "apply", "--filename", "manifests/examples/multicluster/worker-role.yaml")
			}
		})
	}
	starting.Wait()
	if err := errors.Join(errs...); err != nil {
		for _, c := range clusters {
			if c != nil {
				c.Stop()
			}
		}
		return nil, err
	}
	for _, worker := range clusters[1:] {
		worker.buildOperator = clusters[0].buildOperator
	}
	return clusters, nil
}
