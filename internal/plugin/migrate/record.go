package migrate

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	recordName = "sluice-takeover"
	recordKey  = "record.json.gz"
)

// operatorRef says where an operator runs.
type operatorRef struct {
	Namespace  string               `json:"namespace"`
	Deployment string               `json:"deployment"`
	Lease      types.NamespacedName `json:"lease"`
}

// record is how far a migration has come, and all that the way back needs. Later releases must be able to read its JSON.
type record struct {
	Back bool     `json:"back"`
	Done []string `json:"done"`

	Sluice operatorRef `json:"sluice"`
	Kueue  operatorRef `json:"kueue"`
	// Drain is how long the leader whose Lease we took may go on writing.
	Drain time.Duration `json:"drain"`

	// Replicas and Objects are Kueue's replica count, CRDs, webhook configurations and APIServices before the takeover.
	Replicas int32       `json:"replicas"`
	Objects  []*document `json:"objects"`

	// version is empty until the record is stored.
	version string
}

func (m *Migration) readRecord(ctx context.Context) (*record, error) {
	stored, err := m.kube.CoreV1().ConfigMaps(m.opts.KueueNamespace).Get(ctx, recordName, metav1.GetOptions{})
	if err != nil {
		return new(record), ignoreAbsent(err)
	}
	r := &record{version: stored.ResourceVersion}
	text, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[recordKey]))
	if err == nil {
		err = json.NewDecoder(text).Decode(r)
	}
	return r, failed("reading ConfigMap", recordName, err)
}

// writeRecord stores the record. It fails if another run has written it meanwhile.
func (m *Migration) writeRecord(ctx context.Context) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed) // Kueue's Workload CRD alone is nearly more than a ConfigMap holds.
	err := errors.Join(json.NewEncoder(packer).Encode(m.record), packer.Close())
	client, stored := m.kube.CoreV1().ConfigMaps(m.opts.KueueNamespace), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: recordName, ResourceVersion: m.record.version},
		BinaryData: map[string][]byte{recordKey: packed.Bytes()},
	}
	if err == nil && m.record.version == "" {
		stored, err = client.Create(ctx, stored, metav1.CreateOptions{})
	} else if err == nil {
		stored, err = client.Update(ctx, stored, metav1.UpdateOptions{})
	}
	if err == nil {
		m.record.version = stored.ResourceVersion
	}
	return failed("writing ConfigMap", recordName, err)
}

func (m *Migration) deleteRecord(ctx context.Context) error {
	return ignoreAbsent(m.kube.CoreV1().ConfigMaps(m.opts.KueueNamespace).Delete(ctx, recordName, metav1.DeleteOptions{}))
}

// save copies Kueue's objects into the record. It keeps what an earlier takeover saved of objects that are no longer Kueue's.
func (m *Migration) save(context.Context) error {
	r, deployment := m.record, m.kueue.deployment
	r.Sluice, r.Replicas = m.sluice.operatorRef, cmp.Or(*deployment.Spec.Replicas, r.Replicas, 1)
	r.Kueue = operatorRef{Namespace: deployment.Namespace, Deployment: deployment.Name, Lease: m.sluice.kueueLease}
	for _, live := range slices.Concat(m.kueue.crds, m.kueue.callers) {
		saved := live.DeepCopy()
		delete(saved.Object, "status")
		saved.Object["metadata"] = object{"name": live.GetName()}
		saved.SetLabels(live.GetLabels())
		saved.SetAnnotations(live.GetAnnotations())
		r.Objects = append(slices.DeleteFunc(r.Objects, func(doc *document) bool { return nameOf(doc) == nameOf(saved) }), saved)
	}
	return nil
}
