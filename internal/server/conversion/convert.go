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
	// originalsAnnotation keeps, on a v1beta2 object, the v1beta1 fields that converting back would not reproduce. It is a
	// stored format: a JSON object with an entry for the first key of each such change.
	originalsAnnotation = "sluice.dev/v1beta1"
)

type object = map[string]any

// change is one difference between the versions. Its function up turns some fields of v1beta1 into those of v1beta2, and
// down does the reverse. Neither changes its argument.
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

// Up converts obj from v1beta1 to v1beta2, in place.
func Up(obj *unstructured.Unstructured) error {
	originals := map[string]object{}
	for _, c := range changes[obj.GetKind()] {
		c.apply(obj, func(old object) object {
			cur := c.up(old)
			if !reflect.DeepEqual(c.down(cur), old) {
				originals[c.keys[0]] = old
			}
			return cur
		})
	}
	setOriginals(obj, originals)
	obj.SetAPIVersion(kueue.SchemeGroupVersion.String())
	return eachPlacement(obj, placementUp)
}

// Down converts obj from v1beta2 to v1beta1, in place.
func Down(obj *unstructured.Unstructured) error {
	var originals map[string]object
	_ = kjson.Unmarshal([]byte(obj.GetAnnotations()[originalsAnnotation]), &originals) // If they are lost, the object still means the same.
	for _, c := range changes[obj.GetKind()] {
		c.apply(obj, func(cur object) object {
			old := originals[c.keys[0]]
			// Without this, anyone who may annotate the object could set other fields through it, in the status too.
			maps.DeleteFunc(old, func(key string, _ any) bool { return !slices.Contains(c.keys, key) })
			// A write through v1beta2 may have changed the fields since.
			if old != nil && reflect.DeepEqual(c.up(old), cur) {
				return old
			}
			return c.down(cur)
		})
	}
	setOriginals(obj, nil)
	obj.SetAPIVersion(Old)
	return eachPlacement(obj, placementDown)
}

func (c change) apply(obj *unstructured.Unstructured, convert func(object) object) {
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
	maps.Copy(parent, convert(fields))
}

func setOriginals(obj *unstructured.Unstructured, originals map[string]object) {
	annotations := jsondoc.At[object](obj.Object, "metadata", "annotations")
	if len(originals) > 0 {
		// That fails only for metadata which is no object, and which validation refuses.
		_ = unstructured.SetNestedField(obj.Object, string(jsondoc.Encode(originals)), "metadata", "annotations", originalsAnnotation)
	} else if _, set := annotations[originalsAnnotation]; set {
		delete(annotations, originalsAnnotation)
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
