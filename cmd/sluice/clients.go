package main

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/wire"
)

// A scrape costs two reviews.
const reviewQPS, reviewBurst = 20, 50

type clients struct {
	// These share the configured rate limit.
	kube     kubernetes.Interface
	kueue    versioned.Interface
	dynamic  dynamic.Interface
	metadata metadata.Interface
	// Each of these has its own, so that it neither starves the controllers nor is starved by them.
	leases, events, reviews kubernetes.Interface
	// tokens is for callers who are not known yet, so anybody who reaches a port can use up its limit.
	tokens kubernetes.Interface
}

func newClients(s *config.Settings) (*clients, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.Kubeconfig
	base, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no cluster: run in a pod, or give --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	limited := func(qps float32, burst int) *rest.Config {
		limited := rest.CopyConfig(base)
		limited.QPS, limited.Burst = qps, burst
		if qps > 0 {
			limited.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(qps, burst)
		}
		return limited
	}
	var (
		c      clients
		errs   [8]error
		limit  = s.ClientConnection
		shared = limited(limit.QPS, limit.Burst)
	)
	c.kube, errs[0] = kubernetes.NewForConfig(shared)
	c.kueue, errs[1] = wire.Clientset(shared)
	c.dynamic, errs[2] = wire.Dynamic(shared)
	c.metadata, errs[3] = metadata.NewForConfig(shared)
	c.leases, errs[4] = kubernetes.NewForConfig(limited(-1, 0))
	c.events, errs[5] = kubernetes.NewForConfig(limited(limit.QPS, limit.Burst))
	c.reviews, errs[6] = kubernetes.NewForConfig(limited(reviewQPS, reviewBurst))
	c.tokens, errs[7] = kubernetes.NewForConfig(limited(reviewQPS, reviewBurst))
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	return &c, nil
}
