package config

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
)

// The dispatchers that are built in. Any other name is that of an external one.
const (
	AllAtOnce   = builtinDispatcher + "all-at-once"
	Incremental = builtinDispatcher + "incremental"

	builtinDispatcher = "kueue.x-k8s.io/multikueue-dispatcher-"
)

// MultiKueue is how a manager sends jobs to worker clusters.
type MultiKueue struct {
	Origin string `json:"origin"`
	// GCInterval is 0 to turn off the periodic search for leftover objects on workers.
	GCInterval                  Duration `json:"gcInterval"`
	WorkerLostTimeout           Duration `json:"workerLostTimeout"`
	DispatcherName              string   `json:"dispatcherName"`
	IncrementalDispatcherConfig struct {
		// StepSize is nil unless the dispatcher is Incremental.
		StepSize *int32 `json:"stepSize,omitempty"`
	} `json:"incrementalDispatcherConfig,omitzero"`
	ExternalFrameworks []struct {
		Name string `json:"name"`
	} `json:"externalFrameworks,omitempty"`
	ClusterProfile *ClusterProfile `json:"clusterProfile,omitempty"`
}

// ClusterProfile has the programs that give credentials for the workers that a ClusterProfile describes.
type ClusterProfile struct {
	AccessProviders []AccessProvider `json:"accessProviders,omitempty"`
	// CredentialsProviders is the older name of AccessProviders.
	CredentialsProviders []AccessProvider `json:"credentialsProviders,omitempty"`
}

// AccessProvider is the program for the ClusterProfiles that list its name.
type AccessProvider struct {
	Name       string                 `json:"name"`
	ExecConfig clientcmdv1.ExecConfig `json:"execConfig"`
}

// AccessProviders returns those of a loaded configuration, under either name.
func (m *MultiKueue) AccessProviders() []AccessProvider {
	if m.ClusterProfile == nil {
		return nil
	}
	return slices.Concat(m.ClusterProfile.AccessProviders, m.ClusterProfile.CredentialsProviders)
}

// ExternalKinds returns the external frameworks of a loaded configuration.
func (m *MultiKueue) ExternalKinds() []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for _, framework := range m.ExternalFrameworks {
		kind, _ := schema.ParseKindArg(framework.Name) // Load has refused what does not parse.
		kinds = append(kinds, *kind)
	}
	return kinds
}

func (m *MultiKueue) validate(p *problems) {
	path := key("multiKueue")
	p.name(path.Child("origin"), m.Origin, content.IsLabelValue)
	p.duration(path.Child("gcInterval"), &m.GCInterval)
	p.duration(path.Child("workerLostTimeout"), &m.WorkerLostTimeout)
	// A misspelt built-in name would be taken for an external dispatcher, and every job would wait for it.
	if strings.HasPrefix(m.DispatcherName, builtinDispatcher) {
		p.oneOf(path.Child("dispatcherName"), m.DispatcherName, AllAtOnce, Incremental)
	}
	if step := m.IncrementalDispatcherConfig.StepSize; step != nil {
		path := path.Child("incrementalDispatcherConfig", "stepSize")
		p.require(*step >= 1, path, *step, "must be at least 1")
		p.require(m.DispatcherName == Incremental, path, *step, "needs the dispatcherName "+Incremental)
	}
	var earlier []schema.GroupKind
	for i, framework := range m.ExternalFrameworks {
		path := path.Child("externalFrameworks").Index(i).Child("name")
		if gvk := p.kind(path, framework.Name); gvk != nil {
			p.require(!slices.Contains(earlier, gvk.GroupKind()), path, framework.Name, "names a kind twice")
			earlier = append(earlier, gvk.GroupKind())
		}
	}
}

// validateClusterProfile leaves alone a section that its gate turns off.
func (c *Config) validateClusterProfile(p *problems) {
	section, path := c.MultiKueue.ClusterProfile, key("multiKueue.clusterProfile.accessProviders")
	if section == nil || !c.Enabled(MultiKueueClusterProfile) {
		return
	}
	if len(section.CredentialsProviders) > 0 {
		path = key("multiKueue.clusterProfile.credentialsProviders")
		p.require(len(section.AccessProviders) == 0, path, field.OmitValueType{}, "is the older name of accessProviders, so give only one of them")
	}
	for i, provider := range c.MultiKueue.AccessProviders() {
		program, programPath := provider.ExecConfig, path.Index(i).Child("execConfig")
		p.require(provider.Name != "", path.Index(i).Child("name"), "", "must be given")
		p.require(program.Command != "", programPath.Child("command"), "", "must be given")
		p.oneOf(programPath.Child("apiVersion"), program.APIVersion, "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
		if program.InteractiveMode != "" {
			p.oneOf(programPath.Child("interactiveMode"), string(program.InteractiveMode), "Never", "IfAvailable", "Always")
		}
		for i, variable := range program.Env {
			p.require(variable.Name != "", programPath.Child("env").Index(i).Child("name"), "", "must be given")
		}
	}
}

// applyClusterProfileGate reports a gate and a section of which one is useless without the other.
func (s *Settings) applyClusterProfileGate() {
	switch on := s.Enabled(MultiKueueClusterProfile); {
	case !on && s.MultiKueue.ClusterProfile != nil:
		s.notice("multiKueue.clusterProfile", "no effect, as the feature gate %s is off", MultiKueueClusterProfile)
		s.MultiKueue.ClusterProfile = nil
	case on && len(s.MultiKueue.AccessProviders()) == 0:
		s.notice("featureGates["+MultiKueueClusterProfile+"]", "no ClusterProfile can be used, as multiKueue.clusterProfile.accessProviders is empty")
	}
}
