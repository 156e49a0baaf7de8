package jobkind

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// Injection is what a start adds to one pod set.
type Injection struct {
	Labels, Annotations, NodeSelector map[string]string
	Tolerations                       []corev1.Toleration
	// Count, if above zero, is the smaller number of pods that the pod set was admitted with.
	Count int32
	// Placed means that the pod set has a topology assignment, so that its pods wait behind TopologyGate.
	Placed bool
	// Levels are the node labels of that assignment's levels.
	Levels []string
	// Elastic means that the pods wait behind ElasticGate. With AnyFlavor they get what their flavor adds only as that is lifted.
	Elastic, AnyFlavor bool
}

// Record is the part of an Injection that the job did not have before. InjectedAnnotation has one for each pod set, by
// name. Since it is on the job, it is stored in the same write as the start, and outlives the Workload.
type Record struct {
	Labels       []string            `json:"labels,omitempty"`
	Annotations  []string            `json:"annotations,omitempty"`
	NodeSelector []string            `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
	Gated        bool                `json:"gated,omitempty"`
	// Elastic means that ElasticGate was added, which the template has as a rule. AnyFlavor is that of the Injection.
	Elastic   bool `json:"elastic,omitempty"`
	AnyFlavor bool `json:"anyFlavor,omitempty"`
	// Absent and Null name the maps and lists that the start had to make, because they were missing or null.
	Absent []string `json:"absent,omitempty"`
	Null   []string `json:"null,omitempty"`
	// Count and Sizes are the pod count and the fields that a partial admission lowered, with their original values.
	Count int32            `json:"count,omitempty"`
	Sizes map[string]int64 `json:"sizes,omitempty"`
	// Moved is a job-wide node selector that was moved into the pod sets, for a kind that cannot have both.
	Moved object `json:"moved,omitzero"`
	// InTemplate is what was added a second time, to the pod template in a Spark role.
	InTemplate *Record `json:"inTemplate,omitempty"`
	// TakeoverDigest, on the first pod set, is the digest of the request of a job that Kueue admitted.
	TakeoverDigest string `json:"paid,omitempty"`
}

// Open returns the map or list under key. If there is none, it stores empty there and notes that in the record.
func Open[T object | []any](record *Record, parent object, key string, empty T) (T, error) {
	return openAs(record, parent, key, key, empty)
}

// openAs is Open with the name under which the record notes the field.
func openAs[T object | []any](record *Record, parent object, key, name string, empty T) (T, error) {
	value, present := parent[key]
	switch {
	case parent == nil:
		return empty, fmt.Errorf("there is no object to put %s in", key)
	case !present:
		record.Absent = append(record.Absent, name)
	case value == nil:
		record.Null = append(record.Null, name)
	default:
		existing, ok := value.(T)
		if !ok {
			return empty, fmt.Errorf("%s has the wrong type", key)
		}
		return existing, nil
	}
	parent[key] = empty
	return empty, nil
}

// CloseEmpty reverses Open if the map or list, which now has that size, is empty again.
func (record Record) CloseEmpty(parent object, key string, size int) {
	switch {
	case size > 0 || parent[key] == nil:
	case slices.Contains(record.Absent, key):
		delete(parent, key)
	case slices.Contains(record.Null, key):
		parent[key] = nil
	}
}

// Inject adds to a decoded pod template what it lacks of add. It fails if the template has another value for a key.
func Inject(template object, add Injection) (record Record, err error) {
	if record.Labels, err = record.addKeys(template, "metadata", "labels", add.Labels); err != nil {
		return record, err
	}
	if record.Annotations, err = record.addKeys(template, "metadata", "annotations", add.Annotations); err != nil {
		return record, err
	}
	if record.NodeSelector, err = record.addKeys(template, "spec", "nodeSelector", add.NodeSelector); err != nil {
		return record, err
	}
	if err = record.addTolerations(template, add.Tolerations); err != nil {
		return record, err
	}
	err = record.AddGates(template, add)
	return record, err
}

// openField is Open for a field in the metadata or the spec of a template, which may be missing too.
func openField[T object | []any](record *Record, template object, section, field string, empty T) (T, error) {
	parent, err := Open(record, template, section, object{})
	if err != nil {
		return empty, err
	}
	return Open(record, parent, field, empty)
}

func (record *Record) addKeys(template object, section, field string, add map[string]string) (added []string, err error) {
	if len(add) == 0 {
		return nil, nil
	}
	existing, err := openField(record, template, section, field, object{})
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(add)) {
		if value, taken := existing[key]; !taken {
			existing[key], added = add[key], append(added, key)
		} else if value != add[key] {
			return nil, fmt.Errorf("%s.%s[%s] is %q, but the admission needs %q", section, field, key, value, add[key])
		}
	}
	return added, nil
}

func (record *Record) addTolerations(template object, add []corev1.Toleration) error {
	if len(add) == 0 {
		return nil
	}
	list, err := openField(record, template, "spec", "tolerations", []any{})
	if err != nil {
		return err
	}
	record.Tolerations = missingTolerations(list, add)
	for _, toleration := range record.Tolerations {
		list = append(list, jsondoc.Decode(jsondoc.Encode(toleration)))
	}
	jsondoc.Put(template, list, "spec", "tolerations")
	return nil
}

// missingTolerations returns those of wanted that a decoded list lacks, each once.
func missingTolerations(list []any, wanted []corev1.Toleration) (missing []corev1.Toleration) {
	has := tolerationKeys(list)
	for _, toleration := range wanted {
		if !has.Has(keyOf(toleration)) {
			has.Insert(keyOf(toleration))
			missing = append(missing, toleration)
		}
	}
	return missing
}

// tolerationKey identifies a toleration. An empty operator is the same as Equal.
type tolerationKey struct{ key, operator, value, effect string }

func keyOf(t corev1.Toleration) tolerationKey {
	return tolerationKey{t.Key, string(cmp.Or(t.Operator, corev1.TolerationOpEqual)), t.Value, string(t.Effect)}
}

func keyOfDecoded(item any) tolerationKey {
	text := func(key string) string { return jsondoc.At[string](item, key) }
	return tolerationKey{text("key"), cmp.Or(text("operator"), string(corev1.TolerationOpEqual)), text("value"), text("effect")}
}

// tolerationKeys returns a decoded list of tolerations as a set, since a user can make the list very long.
func tolerationKeys(list []any) sets.Set[tolerationKey] {
	all := sets.New[tolerationKey]()
	for _, item := range list {
		all.Insert(keyOfDecoded(item))
	}
	return all
}

// Additions rebuilds the Injection that the record is about, with the values that template has now.
func (record Record) Additions(template object) Injection {
	values := func(section, field string, keys []string) map[string]string {
		found := map[string]string{}
		for _, key := range keys {
			if value, set := jsondoc.Lookup[string](template, section, field, key); set {
				found[key] = value
			}
		}
		return found
	}
	has := tolerationKeys(jsondoc.At[[]any](template, "spec", "tolerations"))
	return Injection{
		Labels: values("metadata", "labels", record.Labels), Annotations: values("metadata", "annotations", record.Annotations),
		NodeSelector: values("spec", "nodeSelector", record.NodeSelector), Placed: record.Gated && HasGate(template, TopologyGate), Elastic: record.Elastic,
		Tolerations: slices.DeleteFunc(slices.Clone(record.Tolerations), func(t corev1.Toleration) bool { return !has.Has(keyOf(t)) }),
	}
}

// Undo takes out of template what Inject added, and keeps whatever else has changed since.
func (record Record) Undo(template object) {
	metadata, spec := jsondoc.At[object](template, "metadata"), jsondoc.At[object](template, "spec")
	record.removeKeys(metadata, "labels", record.Labels)
	record.removeKeys(metadata, "annotations", record.Annotations)
	record.removeKeys(spec, "nodeSelector", record.NodeSelector)
	if record.Gated {
		record.removeGate(spec, TopologyGate)
	}
	if record.Elastic {
		record.removeGate(spec, workload.ElasticGate)
	}
	if list, ok := spec["tolerations"].([]any); ok {
		added := map[tolerationKey]int{}
		for _, toleration := range record.Tolerations {
			added[keyOf(toleration)]++
		}
		list = slices.DeleteFunc(list, func(item any) bool {
			key := keyOfDecoded(item)
			added[key]--
			return added[key] >= 0
		})
		spec["tolerations"] = list
		record.CloseEmpty(spec, "tolerations", len(list))
	}
	record.CloseEmpty(template, "metadata", len(metadata))
	record.CloseEmpty(template, "spec", len(spec))
}

func (record Record) removeKeys(parent object, field string, keys []string) {
	existing := jsondoc.At[object](parent, field)
	for _, key := range keys {
		delete(existing, key)
	}
	record.CloseEmpty(parent, field, len(existing))
}

// Into adds the injection to a decoded pod, and keeps no Record. It fails if the pod has another value for a key.
func (add Injection) Into(pod map[string]any) error {
	if add.Placed && !HasGate(pod, TopologyGate) {
		return fmt.Errorf("it is to be placed in a topology, but lacks the scheduling gate %s", TopologyGate)
	}
	_, err := Inject(pod, add.forPods(pod))
	return err
}

// HasGate reports whether a decoded pod or pod template has a scheduling gate.
func HasGate(template object, name string) bool {
	return jsondoc.Find(jsondoc.At[[]any](template, "spec", "schedulingGates"), "name", name) != nil
}

// AddGates gives template the scheduling gates that add asks for, unless it has them already.
func (record *Record) AddGates(template object, add Injection) (err error) {
	if add.Elastic {
		record.Elastic, err = record.addGate(template, workload.ElasticGate)
	}
	if add.Placed && err == nil {
		record.Gated, err = record.addGate(template, TopologyGate)
	}
	return err
}

func (record *Record) addGate(template object, name string) (added bool, _ error) {
	if HasGate(template, name) {
		return false, nil
	}
	gates, err := openField(record, template, "spec", "schedulingGates", []any{})
	if err == nil {
		jsondoc.Put(template, append(gates, object{"name": name}), "spec", "schedulingGates")
	}
	return err == nil, err
}

func (record Record) removeGate(spec object, name string) {
	if gates, ok := spec["schedulingGates"].([]any); ok {
		gates = jsondoc.DeleteWhere(gates, "name", name)
		spec["schedulingGates"] = gates
		record.CloseEmpty(spec, "schedulingGates", len(gates))
	}
}
