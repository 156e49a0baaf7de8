package config

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	ClusterProfile *clusterProfile `json:"clusterProfile,omitempty"`
}

// clusterProfile is not acted on. It is spelt out so that a mistake in it is still an error.
type clusterProfile struct {
	AccessProviders      []accessProvider `json:"accessProviders"`
	CredentialsProviders []accessProvider `json:"credentialsProviders"`
}

type accessProvider struct {
	Name       string          `json:"name"`
	ExecConfig json.RawMessage `json:"execConfig"`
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
