package jsondoc

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

func Decode(encoded []byte) object {
	var template object
	_ = kjson.Unmarshal(encoded, &template) // We encoded it.
	return template
}

// WithoutNulls returns value without null fields, which mean the same as absent ones and which a merge
// patch cannot store. The result may be value itself.
func WithoutNulls(value object) object {
	if !hasNulls(value) {
		return value
	}
	value = runtime.DeepCopyJSON(value)
	dropNulls(value)
	return value
}

func hasNulls(value any) bool {
	switch value := value.(type) {
	case object:
		for _, child := range value {
			if hasNulls(child) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, hasNulls)
	}
	return value == nil
}

func dropNulls(value any) {
	switch value := value.(type) {
	case object:
		for key, child := range value {
			if child == nil {
				delete(value, key)
			}
			dropNulls(child)
		}
	case []any:
		for _, child := range value {
			dropNulls(child)
		}
	}
}

func CopyKeys(to, from object, keys ...string) {
	for _, key := range keys {
		if value := from[key]; value != nil {
			to[key] = value
		}
	}
}

// IndexWhere returns the index of the item of a list that has that value under key, or -1.
func IndexWhere(list []any, key, value string) int {
	return slices.IndexFunc(list, func(item any) bool { return At[string](item, key) == value })
}
