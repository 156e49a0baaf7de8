// Package config turns the command line and Kueue's Configuration file into the operator's settings.
// Reading is strict, a flag wins over the file, and whatever is accepted but not acted on comes back as a
// notice that names it.
package config

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	apiVersion = "config.kueue.x-k8s.io/v1beta2"
	kind       = "Configuration"
)

// The values of the settings that are a choice.
const (
	BlockUndeclared  = "BlockUndeclared"
	IgnoreUndeclared = "IgnoreUndeclared"

	Retain  = "Retain"
	Replace = "Replace"

	Creation = "Creation"
	Eviction = "Eviction"

	FinalShare   = "LessThanOrEqualToFinalShare"
	InitialShare = "LessThanInitialShare"
)

// Config has the keys of the file. In the one that Load returns, every default is filled in and a nil
// section is a feature that is off.
type Config struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`

	Namespace              string           `json:"namespace"`
	Webhook                Webhook          `json:"webhook"`
	InternalCertManagement CertManagement   `json:"internalCertManagement"`
	TLS                    TLS              `json:"tls"`
	Metrics                Metrics          `json:"metrics"`
	Health                 Health           `json:"health"`
	PprofBindAddress       string           `json:"pprofBindAddress,omitempty"`
	LeaderElection         LeaderElection   `json:"leaderElection"`
	ClientConnection       ClientConnection `json:"clientConnection"`
	Controller             Controller       `json:"controller"`
	FeatureGates           map[string]bool  `json:"featureGates,omitempty"`

	Integrations                 Integrations          `json:"integrations"`
	ManageJobsWithoutQueueName   bool                  `json:"manageJobsWithoutQueueName"`
	ManagedJobsNamespaceSelector metav1.LabelSelector  `json:"managedJobsNamespaceSelector,omitzero"`
	Resources                    Resources             `json:"resources"`
	FairSharing                  *FairSharing          `json:"fairSharing,omitempty"`
	AdmissionFairSharing         *AdmissionFairSharing `json:"admissionFairSharing,omitempty"`
	WaitForPodsReady             *WaitForPodsReady     `json:"waitForPodsReady,omitempty"`
	ObjectRetentionPolicies      Retention             `json:"objectRetentionPolicies,omitzero"`
	MultiKueue                   MultiKueue            `json:"multiKueue"`

	VisibilityServer *visibilityServer `json:"visibilityServer,omitempty"`
}

// Webhook is the TLS listener that the API server calls.
type Webhook struct {
	Host    string `json:"host,omitempty"`
	Port    int    `json:"port"`
	CertDir string `json:"certDir,omitempty"`
}

// CertManagement says whether the operator makes its own certificate, and for whom.
type CertManagement struct {
	Enable             bool   `json:"enable"`
	WebhookServiceName string `json:"webhookServiceName"`
	WebhookSecretName  string `json:"webhookSecretName"`
}

// Metrics is the metrics listener and its optional series.
type Metrics struct {
	BindAddress                 string `json:"bindAddress"`
	EnableClusterQueueResources bool   `json:"enableClusterQueueResources"`
	LocalQueueMetrics           struct {
		Enable             bool                 `json:"enable"`
		LocalQueueSelector metav1.LabelSelector `json:"localQueueSelector,omitzero"`
	} `json:"localQueueMetrics"`
	CustomLabels []CustomLabel `json:"customLabels,omitempty"`
}

// Health is the listener of the probes and their paths.
type Health struct {
	HealthProbeBindAddress string `json:"healthProbeBindAddress"`
	ReadinessEndpointName  string `json:"readinessEndpointName"`
	LivenessEndpointName   string `json:"livenessEndpointName"`
}

// LeaderElection is the Lease that replicas compete for.
type LeaderElection struct {
	LeaderElect       bool     `json:"leaderElect"`
	LeaseDuration     Duration `json:"leaseDuration"`
	RenewDeadline     Duration `json:"renewDeadline"`
	RetryPeriod       Duration `json:"retryPeriod"`
	ResourceLock      string   `json:"resourceLock"`
	ResourceName      string   `json:"resourceName"`
	ResourceNamespace string   `json:"resourceNamespace"`
}

// ClientConnection limits the requests of the controllers. A negative QPS lifts the limit.
type ClientConnection struct {
	QPS   float32 `json:"qps"`
	Burst int     `json:"burst"`
}

// Controller tunes the controllers.
type Controller struct {
	GroupKindConcurrency map[string]int `json:"groupKindConcurrency"`
	CacheSyncTimeout     Duration       `json:"cacheSyncTimeout"`
}

// Integrations says which kinds of job are queued.
type Integrations struct {
	Frameworks         []string `json:"frameworks"`
	ExternalFrameworks []string `json:"externalFrameworks,omitempty"`
	LabelKeysToCopy    []string `json:"labelKeysToCopy,omitempty"`
}

// Resources says how requests become charges against quota.
type Resources struct {
	QuotaCheckStrategy      string               `json:"quotaCheckStrategy"`
	ExcludeResourcePrefixes []string             `json:"excludeResourcePrefixes,omitempty"`
	Transformations         []Transformation     `json:"transformations,omitempty"`
	DeviceClassMappings     []DeviceClassMapping `json:"deviceClassMappings,omitempty"`
	FreeDeviceClasses       []string             `json:"freeDeviceClasses,omitempty"`
}

// Transformation charges other resources for each unit of Input.
type Transformation struct {
	Input      corev1.ResourceName              `json:"input"`
	Strategy   string                           `json:"strategy"`
	MultiplyBy corev1.ResourceName              `json:"multiplyBy,omitempty"`
	Outputs    map[corev1.ResourceName]Quantity `json:"outputs,omitempty"`
}

// FairSharing orders and preempts by share within a cohort.
type FairSharing struct {
	PreemptionStrategies []string `json:"preemptionStrategies"`
}

// AdmissionFairSharing orders the LocalQueues of a ClusterQueue by their past usage.
type AdmissionFairSharing struct {
	UsageHalfLifeTime     Duration                        `json:"usageHalfLifeTime"`
	UsageSamplingInterval Duration                        `json:"usageSamplingInterval"`
	ResourceWeights       map[corev1.ResourceName]float64 `json:"resourceWeights,omitempty"`
}

// WaitForPodsReady evicts the Workloads whose pods do not become ready.
type WaitForPodsReady struct {
	Timeout           Duration  `json:"timeout"`
	RecoveryTimeout   *Duration `json:"recoveryTimeout"`
	BlockAdmission    bool      `json:"blockAdmission"`
	RequeuingStrategy struct {
		Timestamp          string `json:"timestamp"`
		BackoffLimitCount  *int32 `json:"backoffLimitCount,omitempty"`
		BackoffBaseSeconds *int32 `json:"backoffBaseSeconds"`
		BackoffMaxSeconds  *int32 `json:"backoffMaxSeconds"`
	} `json:"requeuingStrategy"`
}

// Retention says how long after they finish or are deactivated Workloads are deleted. Nil means never.
type Retention struct {
	Workloads struct {
		AfterFinished           *Duration `json:"afterFinished,omitempty"`
		AfterDeactivatedByKueue *Duration `json:"afterDeactivatedByKueue,omitempty"`
	} `json:"workloads"`
}

// The sections below are not acted on. They are spelt out so that a mistake in one is still an error.

type visibilityServer struct {
	BindAddress string `json:"bindAddress"`
	BindPort    int32  `json:"bindPort"`
}
