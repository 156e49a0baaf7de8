package builtin

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// spark works out the pods that Spark creates for the driver and the executors. A pod set's Path leads to that role.
type spark struct{ jobkind.Templates }

// sparkRole reads the settings of the driver or the executors, and keeps the first failure.
type sparkRole struct {
	name       string
	spec, role object
	err        error
}

// setting returns a field of the role or, if that is unset, a key of sparkConf. A * in the key stands for the role's name.
func (s *sparkRole) setting(field, key string) string {
	if value := s.role[field]; value != nil {
		return fmt.Sprint(value)
	}
	return jsondoc.At[string](s.spec, "sparkConf", strings.Replace(key, "*", s.name, 1))
}

var javaSize = regexp.MustCompile(`^(\d{1,15})(b|[kmgtp]i?b?)?$`)

// mebibytes reads a size as the JVM spells it, or with a binary suffix of Kubernetes, which means the same. Whether that is allowed is up to Spark.
func (s *sparkRole) mebibytes(what, text, defaultUnit string) int64 {
	match := javaSize.FindStringSubmatch(strings.ToLower(strings.TrimSpace(cmp.Or(text, "0"))))
	if match == nil {
		s.err = cmp.Or(s.err, fmt.Errorf("%s is %.40q, but must be a size such as 512m or 2g", what, text))
		return 0
	}
	number, _ := strconv.ParseFloat(match[1], 64) // It is all digits.
	const largest = 1 << 40
	return int64(min(math.Ldexp(number, 10*(strings.Index("bkmgtp", cmp.Or(match[2], defaultUnit)[:1])-2)), largest))
}

// memory returns the mebibytes that Spark asks of Kubernetes: the heap and all that it adds.
func (s *sparkRole) memory() int64 {
	heap := s.mebibytes("memory", cmp.Or(s.setting("memory", "spark.*.memory"), "1g"), "m")
	language := jsondoc.At[string](s.spec, "type")
	text := cmp.Or(s.setting("", "spark.*.memoryOverheadFactor"), jsondoc.At[string](s.spec, "memoryOverheadFactor"),
		s.setting("", "spark.kubernetes.memoryOverheadFactor"), map[string]string{"Python": "0.4", "R": "0.4"}[language], "0.1")
	factor, err := strconv.ParseFloat(text, 64)
	if err != nil || !(factor >= 0 && factor <= 1000) {
		s.err = cmp.Or(s.err, fmt.Errorf("memoryOverheadFactor is %.40q, but must be a number such as 0.1", text))
	}
	const leastOverhead = 384
	total := heap + max(int64(factor*float64(heap)), leastOverhead)
	if overhead := s.setting("memoryOverhead", "spark.*.memoryOverhead"); overhead != "" {
		total = heap + s.mebibytes("memoryOverhead", overhead, "m")
	}
	if s.name == "executor" && language == "Python" {
		total += s.mebibytes("spark.executor.pyspark.memory", s.setting("", "spark.executor.pyspark.memory"), "m")
	}
	if s.name == "executor" && strings.EqualFold(s.setting("", "spark.memory.offHeap.enabled"), "true") {
		total += s.mebibytes("spark.memory.offHeap.size", s.setting("", "spark.memory.offHeap.size"), "b")
	}
	return total
}

func (s *sparkRole) resources() object {
	memory := fmt.Sprint(s.memory(), "Mi")
	requests := amounts(cmp.Or(s.setting("coreRequest", "spark.kubernetes.*.request.cores"), s.setting("cores", "spark.*.cores"), "1"), memory)
	limits := object{"memory": memory}
	if limit := s.setting("coreLimit", "spark.kubernetes.*.limit.cores"); limit != "" {
		limits["cpu"] = limit
	}
	if limit := s.setting("memoryLimit", ""); limit != "" {
		limits["memory"] = fmt.Sprint(s.mebibytes("memoryLimit", strings.TrimSuffix(limit, "i"), "m"), "Mi")
	}
	if name, count := jsondoc.At[string](s.role, "gpu", "name"), jsondoc.At[int64](s.role, "gpu", "quantity"); name != "" && count > 0 {
		requests[name], limits[name] = count, count
	}
	return object{"requests": requests, "limits": limits}
}

func (spark) Template(body object, p jobkind.PodSet) (object, error) {
	s := sparkRole{name: p.Name, spec: jsondoc.At[object](body, "spec"), role: jsondoc.At[object](body, p.Path...)}
	metadata, spec := object{}, object{}
	maps.Copy(metadata, jsondoc.At[object](s.role, "template", "metadata"))
	maps.Copy(spec, jsondoc.At[object](s.role, "template", "spec"))
	// Spark runs in the template's container of this name, or else in its first container.
	name, containers := "spark-kubernetes-"+p.Name, jsondoc.At[[]any](spec, "containers")
	if own := max(jsondoc.IndexWhere(containers, "name", name), 0); len(containers) > 0 {
		containers = slices.Delete(containers, own, own+1)
	}
	spec["containers"] = append([]any{object{"name": name, "resources": s.resources()}}, containers...)
	jsondoc.CopyKeys(spec, s.role, "affinity", "priorityClassName")
	overlay(metadata, "labels", s.role)
	overlay(metadata, "annotations", s.role)
	overlay(spec, "nodeSelector", s.spec, s.role)
	template := object{"metadata": metadata, "spec": spec}
	return template, cmp.Or(s.err, extend(template, "containers", jsondoc.At[[]any](s.role, "sidecars")...),
		extend(template, "initContainers", jsondoc.At[[]any](s.role, "initContainers")...), extend(template, "tolerations", jsondoc.At[[]any](s.role, "tolerations")...))
}

// overlay merges into the map under key of parent the maps that others have under the same key.
func overlay(parent object, key string, others ...object) {
	merged := object{}
	for _, from := range append([]object{parent}, others...) {
		maps.Copy(merged, jsondoc.At[object](from, key))
	}
	if len(merged) > 0 {
		parent[key] = merged
	}
}

var oldSpark = regexp.MustCompile(`^v?[12]\.`)

// Inject moves the application's node selector into its roles, since the Spark operator refuses to have both.
func (spark) Inject(body object, p jobkind.PodSet, add jobkind.Injection) (jobkind.Record, error) {
	spec := jsondoc.At[object](body, "spec")
	shared := jsondoc.At[object](spec, "nodeSelector")
	inherited := object{}
	overlay(inherited, "nodeSelector", jsondoc.At[object](body, p.Path.Child("template", "spec")...), spec)
	if _, err := jobkind.Inject(flat(inherited), jobkind.Injection{NodeSelector: add.NodeSelector}); err != nil {
		return jobkind.Record{}, err
	}
	selector := map[string]string{}
	for key := range shared {
		selector[key] = jsondoc.At[string](shared, key)
	}
	maps.Copy(selector, add.NodeSelector)
	add.NodeSelector = selector
	gates := jobkind.Injection{Placed: add.Placed, Elastic: add.Elastic}
	add.Placed, add.Elastic = false, false
	role := jsondoc.At[object](body, p.Path...)
	record, err := jobkind.Inject(flat(role), add)
	// Only the operator's pod webhook, which is optional, applies a role's selector and tolerations. Spark itself applies
	// the role's template, from release 3. A gate has no other place.
	mirrored := len(selector)+len(add.Tolerations) > 0 && !oldSpark.MatchString(jsondoc.At[string](spec, "sparkVersion"))
	if err == nil && (gates.Placed || gates.Elastic || mirrored) {
		var template object
		template, err = jobkind.Open(&record, role, "template", bareSparkTemplate(p))
		if err == nil && mirrored {
			maps.DeleteFunc(selector, func(key, _ string) bool { return jsondoc.At[any](template, "spec", "nodeSelector", key) != nil })
			record.InTemplate = new(jobkind.Record)
			*record.InTemplate, err = jobkind.Inject(template, jobkind.Injection{NodeSelector: selector, Tolerations: add.Tolerations})
		}
		if err == nil {
			err = record.AddGates(template, gates)
		}
	}
	if p.Name == "executor" && shared != nil {
		record.Moved = shared
		delete(spec, "nodeSelector")
	}
	return record, err
}

func (spark) Undo(body object, p jobkind.PodSet, record jobkind.Record) {
	role := jsondoc.At[object](body, p.Path...)
	record.Undo(flat(role))
	template, gate := jsondoc.At[object](role, "template"), jobkind.Record{Gated: record.Gated, Elastic: record.Elastic, Absent: record.Absent, Null: record.Null}
	if record.InTemplate == nil && slices.Contains(record.Absent, "template") {
		// The record was worked out afterwards, for a copy or a takeover, and only from what the role has gained.
		gate.NodeSelector, gate.Tolerations = record.NodeSelector, record.Tolerations
	}
	if gate.Gated || gate.Elastic || len(gate.NodeSelector)+len(gate.Tolerations) > 0 {
		gate.Undo(template)
	}
	if record.InTemplate != nil {
		record.InTemplate.Undo(template)
	}
	if reflect.DeepEqual(template, bareSparkTemplate(p)) {
		record.CloseEmpty(role, "template", 0)
	}
	if spec := jsondoc.At[object](body, "spec"); record.Moved != nil && spec["nodeSelector"] == nil {
		spec["nodeSelector"] = maps.Clone(record.Moved)
	}
}

func bareSparkTemplate(p jobkind.PodSet) object {
	return object{"spec": object{"containers": []any{object{"name": "spark-kubernetes-" + p.Name}}}}
}

func (spark) Started(body object, p jobkind.PodSet) object {
	role, view := jsondoc.At[object](body, p.Path...), object{}
	maps.Copy(view, role)
	jsondoc.CopyKeys(view, jsondoc.At[object](role, "template", "spec"), "schedulingGates")
	return flat(view)
}

// extend appends to a list in the spec of a pod template.
func extend(template object, list string, items ...any) error {
	spec := jsondoc.At[object](template, "spec")
	existing, isList := spec[list].([]any)
	if spec == nil || !isList && spec[list] != nil {
		return fmt.Errorf("spec.%s is not a list", list)
	}
	if len(items) > 0 {
		spec[list] = append(existing, items...)
	}
	return nil
}
