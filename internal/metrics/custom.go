package metrics

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/config"
)

// untracked stands for each value that is not among a label's trackedValues.
const untracked = "kueue.x-k8s.io/_UNTRACKED_VALUE_"

// customLabels are the entries of metrics.customLabels that read objects of type T.
type customLabels[T any, P interface {
	*T
	metav1.Object
}] []config.CustomLabel

// custom has the custom labels of each kind.
type custom struct {
	clusterQueue customLabels[kueue.ClusterQueue, *kueue.ClusterQueue]
	localQueue   customLabels[kueue.LocalQueue, *kueue.LocalQueue]
	cohort       customLabels[kueue.Cohort, *kueue.Cohort]
	workload     customLabels[kueue.Workload, *kueue.Workload]
}

func newCustom(all []config.CustomLabel) custom {
	of := func(kind string) []config.CustomLabel {
		return slices.DeleteFunc(slices.Clone(all), func(label config.CustomLabel) bool { return label.SourceKind != kind })
	}
	return custom{
		clusterQueue: of(config.ClusterQueueSource), localQueue: of(config.LocalQueueSource), cohort: of(config.CohortSource), workload: of(config.WorkloadSource),
	}
}

func (c customLabels[T, P]) names() []string {
	names := make([]string, len(c))
	for i, label := range c {
		names[i] = "custom_" + label.Name
	}
	return names
}

// values returns one for each label. They are empty if obj is nil, as it is for a cohort that is only named by its children.
func (c customLabels[T, P]) values(obj P) []string {
	values := make([]string, len(c))
	if obj == nil {
		return values
	}
	for i, label := range c {
		values[i] = obj.GetLabels()[label.SourceLabelKey]
		if label.SourceAnnotationKey != "" {
			values[i] = obj.GetAnnotations()[label.SourceAnnotationKey]
		}
		if len(label.TrackedValues) > 0 && !slices.Contains(label.TrackedValues, values[i]) {
			values[i] = untracked
		}
	}
	return values
}

// last returns the values with which each series of obj ends.
func (c customLabels[T, P]) last(role string, obj P) []string {
	return append([]string{role}, c.values(obj)...)
}

func (c customLabels[T, P]) same(a, b P) bool { return slices.Equal(c.values(a), c.values(b)) }

// match narrows a selection of series to those that have the values of obj.
func (c customLabels[T, P]) match(obj P, selection prometheus.Labels) prometheus.Labels {
	match, values := prometheus.Labels{}, c.values(obj)
	for i, name := range c.names() {
		match[name] = values[i]
	}
	maps.Copy(match, selection)
	return match
}
