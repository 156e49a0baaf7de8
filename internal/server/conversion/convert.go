// Package conversion turns objects of kueue.x-k8s.io/v1beta1 into v1beta2 and back, and loses nothing either way.
// The older version has no Go types: its schemas are derived from the newer ones by hack/tools/codegen, and
// keep the fields that only v1beta2 had.
package conversion

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

const (
	// Old is the apiVersion that is converted.
	Old = kueue.GroupName + "/v1beta1"
	// spellingAnnotation keeps, on a v1beta2 object, the fields of v1beta1 that converting back would not give.
	// It is a stored format: JSON, by the first key of each change.
	spellingAnnotation = "sluice.dev/v1beta1"
)

type object = map[string]any

// change is one difference between the versions. Its functions turn some fields of one into those of the
// other, and leave their argument alone.
type change struct {
	// in is the path of the object that has the fields, and keys are their names in either version.
	in       string
	keys     []string
	up, down func(object) object
}

var changes = map[string][]change{
	"AdmissionCheck": {{"spec", []string{"retryDelayMinutes"}, func(object) object { return object{} }, same}},
	"ClusterQueue": {
		renamed("spec", "cohort", "cohortName"),
		{"spec", []string{"admissionChecks", "admissionChecksStrategy"}, checksUp, same},
		synonym("spec.flavorFungibility", "whenCanBorrow", "Borrow", string(kueue.MayStopSearch)),
		synonym("spec.flavorFungibility", "whenCanPreempt", "Preempt", string(kueue.MayStopSearch)),
	},
	"LocalQueue":        {renamed("status", "flavorUsage", "flavorsUsage")},
	"MultiKueueCluster": {{"spec", []string{"kubeConfig", "clusterProfileRef", "clusterSource"}, sourceUp, sourceDown}},
	"Workload": {
		{"spec", []string{"priorityClassName", "priorityClassSource", "priorityClassRef"}, priorityUp, priorityDown},
		renamed("status", "accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds"),
	},
}

// CRDs returns the names of the definitions that may need the webhook.
func CRDs() []string {
	var names []string
	for kind := range changes {
		names = append(names, strings.ToLower(kind)+"s."+kueue.GroupName)
	}
	slices.Sort(names)
	return names
}

// Up makes obj, which is of v1beta1, one of v1beta2.
func Up(obj *unstructured.Unstructured) error {
	spellings := map[string]object{}
	for _, c := range changes[obj.GetKind()] {
		c.apply(obj, func(old object) object {
			cur := c.up(old)
			if !reflect.DeepEqual(c.down(cur), old) {
				spellings[c.keys[0]] = old
			}
			return cur
		})
	}
	setSpellings(obj, spellings)
	obj.SetAPIVersion(kueue.SchemeGroupVersion.String())
	return eachPlacement(obj, placementUp)
}

// Down makes obj, which is of v1beta2, one of v1beta1.
func Down(obj *unstructured.Unstructured) error {
	var spellings map[string]object
	_ = kjson.Unmarshal([]byte(obj.GetAnnotations()[spellingAnnotation]), &spellings) // Without them the meaning is the same.
	for _, c := range changes[obj.GetKind()] {
		c.apply(obj, func(cur object) object {
			old := spellings[c.keys[0]]
			// Whoever may annotate the object could otherwise set any field beside these, in its status too.
			maps.DeleteFunc(old, func(key string, _ any) bool { return !slices.Contains(c.keys, key) })
			// A write through v1beta2 may have changed the fields since.
			if old != nil && reflect.DeepEqual(c.up(old), cur) {
				return old
			}
			return c.down(cur)
		})
	}
	setSpellings(obj, nil)
	obj.SetAPIVersion(Old)
	return eachPlacement(obj, placementDown)
}

func (c change) apply(obj *unstructured.Unstructured, turn func(object) object) {
	parent, fields := jsondoc.At[object](obj.Object, strings.Split(c.in, ".")...), object{}
	if parent == nil {
		return
	}
	for _, key := range c.keys {
		if value, set := parent[key]; set {
			fields[key] = value
			delete(parent, key)
		}
	}
	maps.Copy(parent, turn(fields))
}

func setSpellings(obj *unstructured.Unstructured, spellings map[string]object) {
	annotations := jsondoc.At[object](obj.Object, "metadata", "annotations")
	if len(spellings) > 0 {
		// That fails only for metadata which is no object, and which validation refuses.
		_ = unstructured.SetNestedField(obj.Object, string(jsondoc.Encode(spellings)), "metadata", "annotations", spellingAnnotation)
	} else if _, set := annotations[spellingAnnotation]; set {
		delete(annotations, spellingAnnotation)
		if len(annotations) == 0 {
			obj.SetAnnotations(nil)
		}
	}
}

func same(fields object) object { return fields }

func renamed(in, old, cur string) change {
	move := func(from, to string) func(object) object {
		return func(fields object) object {
			if value, set := fields[from]; set {
				return object{to: value}
			}
			return object{}
		}
	}
	return change{in, []string{old, cur}, move(old, cur), move(cur, old)}
}

func synonym(in, key, old, cur string) change {
	return change{in, []string{key}, func(fields object) object {
		if jsondoc.At[string](fields, key) == old {
			return object{key: cur}
		}
		return fields
	}, same}
}

func checksUp(fields object) object {
	var rules []any
	for _, name := range jsondoc.At[[]any](fields, "admissionChecks") {
		rules = append(rules, object{"name": name})
	}
	cur := maps.Clone(fields)
	delete(cur, "admissionChecks")
	if len(rules) > 0 {
		cur["admissionChecksStrategy"] = object{"admissionChecks": rules}
	}
	return cur
}

func sourceUp(fields object) object {
	if len(fields) == 0 {
		return fields
	}
	return object{"clusterSource": fields}
}

func sourceDown(fields object) object {
	old := object{}
	maps.Copy(old, jsondoc.At[object](fields, "clusterSource"))
	return old
}
