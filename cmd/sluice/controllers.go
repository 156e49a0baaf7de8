package main

import (
	"context"
	"net/http"

	"github.com/sluice/sluice/internal/config"
)

// controllers are the parts that do the queueing.
type controllers struct {
	webhooks   http.Handler
	leaderOnly []func(context.Context)
}

func built() config.Built {
	return config.Built{}
}

// newControllers registers every handler, so it comes before the informers start.
func (o *operator) newControllers(*stage) (*controllers, error) {
	o.caches.kueue.Kueue().V1beta2().Workloads().Informer()
	return &controllers{webhooks: http.NotFoundHandler()}, nil
}
