package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/leaderelection"
)

const (
	highestPort = 65535
	mostWorkers = 1000
)

// problems collects every invalid setting, so that one start shows them all.
type problems struct{ list field.ErrorList }

func (p *problems) require(ok bool, path *field.Path, value any, detail string) {
	if !ok {
		p.list = append(p.list, field.Invalid(path, value, detail))
	}
}

func (p *problems) oneOf(path *field.Path, value string, allowed ...string) {
	if !slices.Contains(allowed, value) {
		p.list = append(p.list, field.NotSupported(path, value, allowed))
	}
}

func (p *problems) name(path *field.Path, value string, check func(string) []string) {
	faults := check(value)
	p.require(len(faults) == 0, path, value, strings.Join(faults, "; "))
}

func (p *problems) selector(path *field.Path, selector metav1.LabelSelector) {
	p.list = append(p.list, metavalidation.ValidateLabelSelector(&selector, metavalidation.LabelSelectorValidationOptions{}, path)...)
}

func (p *problems) duration(path *field.Path, d *Duration) {
	if d != nil {
		p.require(d.Duration >= 0, path, d.String(), "must not be negative")
	}
}

func (p *problems) count(path *field.Path, n *int32) {
	if n != nil {
		p.require(*n >= 0, path, *n, "must not be negative")
	}
}

func (p *problems) workers(path *field.Path, n int) {
	p.require(n >= 1 && n <= mostWorkers, path, n, "must be from 1 to 1000")
}

func (p *problems) unique(path *field.Path, value string, earlier []string) {
	if slices.Contains(earlier, value) {
		p.list = append(p.list, field.Duplicate(path, value))
	}
}

// kind returns the kind that value names, or nil if it is malformed.
func (p *problems) kind(path *field.Path, value string) *schema.GroupVersionKind {
	if gvk, _ := schema.ParseKindArg(value); gvk != nil && gvk.Kind != "" && gvk.Version != "" {
		return gvk
	}
	p.require(false, path, value, "must be Kind.version.group, such as Widget.v1.example.com")
	return nil
}

func key(path string) *field.Path { return field.NewPath(path) }

func (s *Settings) validate(built Built, workersGiven bool) field.ErrorList {
	var p problems
	p.require(s.StallTimeout >= time.Second, key("--stall-timeout"), s.StallTimeout.String(), "must be at least 1s")
	p.require(s.UsageInterval == 0 || s.UsageInterval >= time.Second, key("--usage-interval"), s.UsageInterval.String(), "must be at least 1s, or 0 for none")
	p.require(s.HistoryMaxAge > 0, key("--history-max-age"), s.HistoryMaxAge.String(), "must be above 0")
	p.require(s.HistoryMaxBytes.Sign() > 0, key("--history-max-bytes"), s.HistoryMaxBytes.String(), "must be above 0")
	if workersGiven {
		p.workers(key("--workers"), s.workers)
	}
	s.validateListeners(&p)
	s.Metrics.validateCustomLabels(&p)
	s.validateProcess(&p)
	s.validateJobs(&p, built.Frameworks)
	s.Resources.validate(&p)
	p.require(filepath.IsAbs(s.WorkerKubeconfigDir), key("--worker-kubeconfig-dir"), s.WorkerKubeconfigDir, "must be an absolute path")
	s.MultiKueue.validate(&p)
	s.validateClusterProfile(&p)
	s.validateSharing(&p)
	s.validateLifetimes(&p)
	return p.list
}

func (c *Config) validateListeners(p *problems) {
	p.require(c.Webhook.Port >= 0 && c.Webhook.Port <= highestPort, key("webhook.port"), c.Webhook.Port, "must be a port number")
	address := func(path, value string) {
		if _, _, err := splitAddress(value); err != nil && value != Off {
			p.require(false, key(path), value, err.Error()+", or 0 for no listener")
		}
	}
	address("metrics.bindAddress", c.Metrics.BindAddress)
	address("health.healthProbeBindAddress", c.Health.HealthProbeBindAddress)
	address("pprofBindAddress", c.PprofBindAddress)
	p.require(c.Health.ReadinessEndpointName != c.Health.LivenessEndpointName,
		key("health.readinessEndpointName"), c.Health.ReadinessEndpointName, "must differ from health.livenessEndpointName")
	p.selector(key("metrics.localQueueMetrics.localQueueSelector"), c.Metrics.LocalQueueMetrics.LocalQueueSelector)
	p.name(key("internalCertManagement.webhookServiceName"), c.InternalCertManagement.WebhookServiceName, content.IsDNS1123Label)
	p.name(key("internalCertManagement.webhookSecretName"), c.InternalCertManagement.WebhookSecretName, content.IsDNS1123Subdomain)
	_, errs := c.TLS.parse()
	p.list = append(p.list, errs...)
}

func (c *Config) validateProcess(p *problems) {
	p.name(key("namespace"), c.Namespace, content.IsDNS1123Label)
	client := c.ClientConnection
	p.require(client.QPS > 0 || client.QPS < 0, key("clientConnection.qps"), client.QPS, "must be positive, or negative for no limit")
	p.require(client.Burst > 0 || client.QPS < 0, key("clientConnection.burst"), client.Burst, "must be positive")
	p.duration(key("controller.cacheSyncTimeout"), &c.Controller.CacheSyncTimeout)
	for _, groupKind := range slices.Sorted(maps.Keys(c.Controller.GroupKindConcurrency)) {
		p.workers(key("controller.groupKindConcurrency").Key(groupKind), c.Controller.GroupKindConcurrency[groupKind])
	}

	election := c.LeaderElection
	lease, renew, retry := election.LeaseDuration.Duration, election.RenewDeadline.Duration, election.RetryPeriod.Duration
	p.oneOf(key("leaderElection.resourceLock"), election.ResourceLock, "leases")
	p.name(key("leaderElection.resourceName"), election.ResourceName, content.IsDNS1123Subdomain)
	if election.ResourceNamespace != c.Namespace {
		p.name(key("leaderElection.resourceNamespace"), election.ResourceNamespace, content.IsDNS1123Label)
	}
	// A Lease stores whole seconds, so that is how long a standby waits.
	p.require(lease.Truncate(time.Second) > renew, key("leaderElection.leaseDuration"), lease.String(), "must, in whole seconds, be longer than the renew deadline")
	p.require(float64(renew) > leaderelection.JitterFactor*float64(retry), key("leaderElection.renewDeadline"), renew.String(), "must be more than 1.2 times the retry period")
	p.duration(key("leaderElection.retryPeriod"), &election.RetryPeriod)
}

func (c *Config) validateJobs(p *problems, frameworks []string) {
	p.selector(key("managedJobsNamespaceSelector"), c.ManagedJobsNamespaceSelector)
	in := c.Integrations
	for i, name := range in.Frameworks {
		path := key("integrations.frameworks").Index(i)
		p.oneOf(path, name, frameworks...)
		p.unique(path, name, in.Frameworks[:i])
	}
	for i, name := range in.ExternalFrameworks {
		path := key("integrations.externalFrameworks").Index(i)
		p.kind(path, name)
		p.unique(path, name, in.ExternalFrameworks[:i])
	}
	for i, label := range in.LabelKeysToCopy {
		p.name(key("integrations.labelKeysToCopy").Index(i), label, content.IsLabelKey)
	}
}

func (r *Resources) validate(p *problems) {
	p.oneOf(key("resources.quotaCheckStrategy"), r.QuotaCheckStrategy, BlockUndeclared, IgnoreUndeclared)
	p.require(r.QuotaCheckStrategy != IgnoreUndeclared || len(r.ExcludeResourcePrefixes) == 0,
		key("resources.excludeResourcePrefixes"), r.ExcludeResourcePrefixes, "cannot be combined with quotaCheckStrategy IgnoreUndeclared")
	r.validateDevices(p)
	for i, prefix := range r.ExcludeResourcePrefixes {
		p.require(prefix != "", key("resources.excludeResourcePrefixes").Index(i), prefix, "must not be empty, which would exclude every resource")
	}
	var inputs []string
	for i, t := range r.Transformations {
		path := key("resources.transformations").Index(i)
		p.name(path.Child("input"), string(t.Input), content.IsLabelKey)
		p.unique(path.Child("input"), string(t.Input), inputs)
		inputs = append(inputs, string(t.Input))
		p.oneOf(path.Child("strategy"), t.Strategy, Retain, Replace)
		if t.MultiplyBy != "" {
			p.name(path.Child("multiplyBy"), string(t.MultiplyBy), content.IsLabelKey)
		}
		for _, output := range slices.Sorted(maps.Keys(t.Outputs)) {
			p.name(path.Child("outputs"), string(output), content.IsLabelKey)
			p.require(output != corev1.ResourcePods, path.Child("outputs"), output, "cannot be an output: each pod is charged as one")
		}
	}
}

func (c *Config) validateSharing(p *problems) {
	if c.FairSharing != nil {
		strategies := c.FairSharing.PreemptionStrategies
		allowed := [][]string{{FinalShare}, {InitialShare}, {FinalShare, InitialShare}}
		p.require(slices.ContainsFunc(allowed, func(s []string) bool { return slices.Equal(s, strategies) }),
			key("fairSharing.preemptionStrategies"), strategies, "must list "+FinalShare+", "+InitialShare+", or both in that order")
	}
	if sharing := c.AdmissionFairSharing; sharing != nil {
		p.duration(key("admissionFairSharing.usageHalfLifeTime"), &sharing.UsageHalfLifeTime)
		p.duration(key("admissionFairSharing.usageSamplingInterval"), &sharing.UsageSamplingInterval)
		for _, name := range slices.Sorted(maps.Keys(sharing.ResourceWeights)) {
			weight := sharing.ResourceWeights[name]
			p.require(weight >= 0, key("admissionFairSharing.resourceWeights").Key(string(name)), weight, "must not be negative")
		}
	}
}

func (c *Config) validateLifetimes(p *problems) {
	retention := c.ObjectRetentionPolicies.Workloads
	p.duration(key("objectRetentionPolicies.workloads.afterFinished"), retention.AfterFinished)
	p.duration(key("objectRetentionPolicies.workloads.afterDeactivatedByKueue"), retention.AfterDeactivatedByKueue)
	wait := c.WaitForPodsReady
	if wait == nil {
		return
	}
	p.duration(key("waitForPodsReady.timeout"), &wait.Timeout)
	if *wait.RecoveryTimeout != wait.Timeout {
		p.duration(key("waitForPodsReady.recoveryTimeout"), wait.RecoveryTimeout)
	}
	strategy, path := wait.RequeuingStrategy, key("waitForPodsReady.requeuingStrategy")
	p.oneOf(path.Child("timestamp"), strategy.Timestamp, Eviction, Creation)
	p.count(path.Child("backoffLimitCount"), strategy.BackoffLimitCount)
	p.count(path.Child("backoffBaseSeconds"), strategy.BackoffBaseSeconds)
	p.count(path.Child("backoffMaxSeconds"), strategy.BackoffMaxSeconds)
}
