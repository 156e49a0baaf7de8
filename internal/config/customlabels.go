package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The kinds of object from which a custom label can take its value.
const (
	ClusterQueueSource = "ClusterQueue"
	LocalQueueSource   = "LocalQueue"
	CohortSource       = "Cohort"
	WorkloadSource     = "Workload"
)

// MostWorkloadLabels is how many custom labels can have WorkloadSource.
const MostWorkloadLabels = 2

// CustomLabel adds a label to the series of one kind. In a loaded configuration it has exactly one of the two keys.
type CustomLabel struct {
	Name                string `json:"name"`
	SourceLabelKey      string `json:"sourceLabelKey,omitempty"`
	SourceAnnotationKey string `json:"sourceAnnotationKey,omitempty"`
	SourceKind          string `json:"sourceKind"`
	// TrackedValues, unless it is empty, has the only values that get series of their own.
	TrackedValues []string `json:"trackedValues,omitempty"`
}

var customLabelName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_]*$`)

func (l *CustomLabel) complete() {
	fill(&l.SourceKind, ClusterQueueSource)
	if l.SourceAnnotationKey == "" {
		fill(&l.SourceLabelKey, l.Name)
	}
}

// validateCustomLabels has Kueue's limits, which bound the number of series.
func (m *Metrics) validateCustomLabels(p *problems) {
	var names []string
	perKind := map[string]int{}
	for i, label := range m.CustomLabels {
		path := key("metrics.customLabels").Index(i)
		p.require(customLabelName.MatchString(label.Name), path.Child("name"), label.Name, "must be a letter followed by letters, digits and underscores")
		p.unique(path.Child("name"), label.Name, names)
		names = append(names, label.Name)
		label.validateSource(p, path)

		mostLabels, mostValues, tracked := 6, 16, path.Child("trackedValues")
		if label.SourceKind == WorkloadSource {
			mostLabels, mostValues = MostWorkloadLabels, 12
			p.require(len(label.TrackedValues) > 0, tracked, label.TrackedValues, "must list the values to tell apart, since sourceKind is Workload")
		}
		perKind[label.SourceKind]++
		p.require(perKind[label.SourceKind] <= mostLabels, path.Child("sourceKind"), label.SourceKind, fmt.Sprintf("can have at most %d labels", mostLabels))
		p.require(len(label.TrackedValues) <= mostValues, tracked, label.TrackedValues, fmt.Sprintf("can have at most %d values", mostValues))
		for j, value := range label.TrackedValues {
			p.unique(tracked.Index(j), value, label.TrackedValues[:j])
		}
	}
}

func (l *CustomLabel) validateSource(p *problems, path *field.Path) {
	p.oneOf(path.Child("sourceKind"), l.SourceKind, ClusterQueueSource, LocalQueueSource, CohortSource, WorkloadSource)
	if l.SourceAnnotationKey == "" {
		p.name(path.Child("sourceLabelKey"), l.SourceLabelKey, content.IsLabelKey)
		return
	}
	p.name(path.Child("sourceAnnotationKey"), l.SourceAnnotationKey, content.IsLabelKey)
	p.require(l.SourceLabelKey == "", path.Child("sourceLabelKey"), l.SourceLabelKey, "cannot be combined with sourceAnnotationKey")
}

// KeysToCopy returns the labels and annotations that a new Workload takes from its job: those of integrations.labelKeysToCopy, and those
// that the custom labels read of it. Sluice's and Kueue's own annotations are not among them: on a Workload some of those, such as a
// priority boost, are for administrators to set, and the job's owner must not get them there.
func (c *Config) KeysToCopy() (labels, annotations []string) {
	labels = slices.Clone(c.Integrations.LabelKeysToCopy)
	for _, label := range c.Metrics.CustomLabels {
		switch {
		case label.SourceKind != WorkloadSource:
		case strings.HasPrefix(label.SourceAnnotationKey, "sluice.dev/"), strings.HasPrefix(label.SourceAnnotationKey, "kueue.x-k8s.io/"):
		case label.SourceAnnotationKey != "":
			annotations = append(annotations, label.SourceAnnotationKey)
		default:
			labels = append(labels, label.SourceLabelKey)
		}
	}
	return labels, annotations
}
