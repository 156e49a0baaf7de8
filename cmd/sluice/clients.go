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
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/kube/codec"
	"github.com/sluice/sluice/internal/kube/outage"
)

// These limit TokenReviews and SubjectAccessReviews. A scrape costs one of each.
const reviewQPS, reviewBurst = 20, 50

type clients struct {
	// These share the configured rate limit.
	kube     kubernetes.Interface
	kueue    versioned.Interface
	dynamic  dynamic.Interface
	metadata metadata.Interface
	// Each of these has its own, so that it neither starves the controllers nor is starved by them.
	leases, events, reviews kubernetes.Interface
	// These review the tokens that arrive at the webhook port and at the metrics port. Anybody who reaches a port can use
	// up its limit, so each has its own too.
	tokens, scrapes kubernetes.Interface
	// gate delays the requests of all but leases and probes during an outage.
	gate   *outage.Gate
	probes rest.Interface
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
	gate, direct := outage.New(), rest.CopyConfig(base)
	direct.QPS = -1
	limited := func(qps float32, burst int) *rest.Config {
		limited := gate.Wrap(base)
		limited.QPS, limited.Burst = qps, burst
		if qps > 0 {
			limited.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(qps, burst)
		}
		return limited
	}
	var (
		c      = clients{gate: gate}
		limit  = s.ClientConnection
		shared = limited(limit.QPS, limit.Burst)
	)
	for client, config := range map[*kubernetes.Interface]*rest.Config{
		&c.kube: shared, &c.leases: gate.Bypass(direct), &c.events: limited(limit.QPS, limit.Burst),
		&c.reviews: limited(reviewQPS, reviewBurst), &c.tokens: limited(reviewQPS, reviewBurst), &c.scrapes: limited(reviewQPS, reviewBurst),
	} {
		*client, err = kubernetes.NewForConfig(config)
		if err != nil {
			return nil, fmt.Errorf("making a client: %w", err)
		}
	}
	probes, err := kueueclient.NewForConfig(gate.Bypass(direct))
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	c.probes = probes.RESTClient()
	var kueueErr, dynamicErr error
	c.kueue, kueueErr = codec.Clientset(shared)
	c.dynamic, dynamicErr = codec.Dynamic(shared)
	c.metadata, err = metadata.NewForConfig(shared)
	return &c, cmp.Or(kueueErr, dynamicErr, err)
}
