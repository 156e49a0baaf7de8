package config

import (
	"cmp"
	"strings"
	"time"
)

// Off, as an address, turns a listener off.
const Off = "0"

const (
	defaultWorkers = 8
	defaultCertDir = "/tmp/k8s-webhook-server/serving-certs"

	tls12 = "VersionTLS12"
	tls13 = "VersionTLS13"
)

// defaults returns the settings before the file and the flags are applied.
func defaults() Config {
	c := Config{
		APIVersion:             apiVersion,
		Kind:                   kind,
		Webhook:                Webhook{Port: 9443},
		InternalCertManagement: CertManagement{Enable: true},
		LeaderElection:         LeaderElection{LeaderElect: true},
		ClientConnection:       ClientConnection{QPS: 300, Burst: 500},
		MultiKueue:             MultiKueue{GCInterval: Duration{Duration: time.Minute}, WorkerLostTimeout: Duration{Duration: 15 * time.Minute}},
	}
	c.Metrics.LocalQueueMetrics.Enable = true
	c.fillEmpty()
	return c
}

// fillEmpty sets the defaults that also replace an explicit empty value, as they do in Kueue.
func (c *Config) fillEmpty() {
	fill(&c.Namespace, "sluice-system")
	fill(&c.InternalCertManagement.WebhookServiceName, "sluice-webhook")
	fill(&c.InternalCertManagement.WebhookSecretName, "sluice-webhook-cert")
	fill(&c.TLS.MinVersion, tls12)
	fill(&c.Metrics.BindAddress, ":8443")
	fill(&c.Health.HealthProbeBindAddress, ":8081")
	fill(&c.Health.ReadinessEndpointName, "/readyz")
	fill(&c.Health.LivenessEndpointName, "/healthz")
	fill(&c.PprofBindAddress, Off)
	fill(&c.LeaderElection.LeaseDuration.Duration, 15*time.Second)
	fill(&c.LeaderElection.RenewDeadline.Duration, 10*time.Second)
	fill(&c.LeaderElection.RetryPeriod.Duration, 2*time.Second)
	fill(&c.LeaderElection.ResourceLock, "leases")
	fill(&c.LeaderElection.ResourceName, "sluice")
	fill(&c.Controller.CacheSyncTimeout.Duration, 2*time.Minute)
	fill(&c.Resources.QuotaCheckStrategy, BlockUndeclared)
	fill(&c.MultiKueue.Origin, "multikueue")
	fill(&c.MultiKueue.DispatcherName, AllAtOnce)
	if len(c.Integrations.Frameworks) == 0 {
		c.Integrations.Frameworks = []string{"batch/job"}
	}
}

// complete sets the defaults that depend on what the file and the flags said.
func (c *Config) complete() {
	c.fillEmpty()
	fill(&c.LeaderElection.ResourceNamespace, c.Namespace)
	if !c.InternalCertManagement.Enable {
		fill(&c.Webhook.CertDir, defaultCertDir)
	}
	for _, path := range []*string{&c.Health.ReadinessEndpointName, &c.Health.LivenessEndpointName} {
		*path = "/" + strings.TrimPrefix(*path, "/")
	}
	for i := range c.Metrics.CustomLabels {
		c.Metrics.CustomLabels[i].complete()
	}
	for i := range c.Resources.Transformations {
		fill(&c.Resources.Transformations[i].Strategy, Retain)
	}
	if sharing := c.AdmissionFairSharing; sharing != nil {
		fill(&sharing.UsageSamplingInterval.Duration, 5*time.Minute)
	}
	if c.MultiKueue.DispatcherName == Incremental {
		fill(&c.MultiKueue.IncrementalDispatcherConfig.StepSize, new(int32(3)))
	}
	if !c.FeatureGates[disableWaitForPodsReady] {
		fill(&c.WaitForPodsReady, new(WaitForPodsReady))
	}
	if wait := c.WaitForPodsReady; wait != nil {
		fill(&wait.Timeout.Duration, 30*time.Minute)
		fill(&wait.RecoveryTimeout, new(wait.Timeout))
		fill(&wait.RequeuingStrategy.Timestamp, Eviction)
		fill(&wait.RequeuingStrategy.BackoffBaseSeconds, new(int32(60)))
		fill(&wait.RequeuingStrategy.BackoffMaxSeconds, new(int32(3600)))
	}
}

func fill[T comparable](setting *T, otherwise T) { *setting = cmp.Or(*setting, otherwise) }
