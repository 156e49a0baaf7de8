package jsondoc

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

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

// Put stores value under some keys, none of which is a list index. Whatever is on the way and is no object becomes one.
func Put(doc object, value any, keys ...string) {
	last := len(keys) - 1
	for _, key := range keys[:last] {
		if At[object](doc, key) == nil {
			doc[key] = object{}
		}
		doc = doc[key].(object)
	}
	doc[keys[last]] = value
}

// DeleteWhere removes, in place, the items of a list that have that value under key.
func DeleteWhere(list []any, key, value string) []any {
	return slices.DeleteFunc(list, func(item any) bool { return At[string](item, key) == value })
}

// CopyKeys copies those of the keys that from has, and that are not null.
func CopyKeys(to, from object, keys ...string) {
	for _, key := range keys {
		if value := from[key]; value != nil {
			to[key] = value
		}
	}
}
