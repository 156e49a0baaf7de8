package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// series describes the samples of one name.
type series struct {
	desc *prometheus.Desc
	// labels are sorted by name, as a registry wants them.
	labels []labelAt
}

// labelAt is the name of a label, and its position among the values of a sample.
type labelAt struct {
	name     string
	position int
}

func newSeries(name, help string, labels []string) *series {
	s := &series{desc: prometheus.NewDesc(name, help, labels, nil)}
	for i, label := range labels {
		s.labels = append(s.labels, labelAt{label, i})
	}
	slices.SortFunc(s.labels, func(a, b labelAt) int { return cmp.Compare(a.name, b.name) })
	return s
}

// labelPairs lets the samples of one scrape share their labels. prometheus.NewConstMetric makes and sorts them anew for each sample.
type labelPairs map[[2]string]*dto.LabelPair

// sample returns a gauge's sample. It needs a value for each label of the series.
func (p labelPairs) sample(of *series, value float64, labelValues []string) *sample {
	s := &sample{desc: of.desc, labels: make([]*dto.LabelPair, len(of.labels)), value: value}
	for i, label := range of.labels {
		key := [2]string{label.name, labelValues[label.position]}
		s.labels[i] = p[key]
		if s.labels[i] == nil {
			s.labels[i] = &dto.LabelPair{Name: new(key[0]), Value: new(key[1])}
			p[key] = s.labels[i]
		}
	}
	return s
}

// sample is a prometheus.Metric.
type sample struct {
	desc   *prometheus.Desc
	labels []*dto.LabelPair
	value  float64
	gauge  dto.Gauge
}

func (s *sample) Desc() *prometheus.Desc { return s.desc }

func (s *sample) Write(out *dto.Metric) error {
	s.gauge.Value = &s.value
	out.Label, out.Gauge = s.labels, &s.gauge
	return nil
}
