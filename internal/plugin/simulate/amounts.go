package simulate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/workload"
)

// checkAmounts refuses a bad quantity before the object is decoded. Decoding would not name the field, and would never end on a huge
// exponent.
func checkAmounts(doc *document) error {
	for path, template := range lint.Templates(doc.Unstructured) {
		if _, err := jobkind.PodSpec(jsondoc.Encode(template)); err != nil {
			return fmt.Errorf("in %s: %w", cmp.Or(path.Field(), "the pod"), err)
		}
	}
	if _, isState := stateKinds[doc.GroupVersionKind()]; !isState || ours(doc.GroupVersionKind()) {
		return nil
	}
	type amounts map[string]json.RawMessage
	// The quantities of a Node, a RuntimeClass and a LimitRange.
	var obj struct {
		Status   struct{ Capacity, Allocatable amounts }
		Overhead struct{ PodFixed amounts }
		Spec     struct{ Limits []map[string]json.RawMessage }
	}
	_ = json.Unmarshal(jsondoc.Encode(doc.Object), &obj) // Decoding reports a field of the wrong type.
	lists := map[string]amounts{"status.capacity": obj.Status.Capacity, "status.allocatable": obj.Status.Allocatable, "overhead.podFixed": obj.Overhead.PodFixed}
	for i, limit := range obj.Spec.Limits {
		for field, text := range limit {
			var list amounts
			if json.Unmarshal(text, &list) == nil {
				lists[fmt.Sprintf("spec.limits[%d].%s", i, field)] = list
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(lists)) {
		for _, name := range slices.Sorted(maps.Keys(lists[path])) {
			if _, err := workload.ParseAmount(lists[path][name]); err != nil {
				return fmt.Errorf("%s[%s]: %w", path, name, err)
			}
		}
	}
	return nil
}
