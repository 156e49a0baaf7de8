// Package jsondoc is the one way in which Sluice reads and edits JSON that has no Go type, such as a job of any kind.
//
// A value is named by the keys that lead to it, with list indexes written as numbers. At reads it from a decoded
// document, and Peek from one that is still encoded. Neither fails: users write these documents, so a value that is
// missing or has another type reads as zero. A change is made to a decoded copy, and Diff turns it into a JSON patch.
package jsondoc

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// object is a decoded JSON object.
type object = map[string]any

// At returns the value under some keys of a decoded document, or zero if there is none of that type. The result shares
// memory with the document. The Nested functions of package unstructured cannot enter a list, and copy what they return.
func At[T any](doc any, keys ...string) T {
	value, _ := Lookup[T](doc, keys...)
	return value
}

// Lookup is At, and also reports whether there is a value of that type.
func Lookup[T any](doc any, keys ...string) (value T, found bool) {
	for _, key := range keys {
		switch parent := doc.(type) {
		case object:
			doc = parent[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(parent) {
				return value, false
			}
			doc = parent[i]
		default:
			return value, false
		}
	}
	value, found = doc.(T)
	return value, found
}

// Strings returns a copy of a map such as a job's labels, or nil if any of its values is not a string.
func Strings(doc object, keys ...string) map[string]string {
	values, _, _ := unstructured.NestedStringMap(doc, keys...)
	return values
}

// IndexWhere returns the index of the first item of a list that has that value under key, or -1.
func IndexWhere(list []any, key, value string) int {
	return slices.IndexFunc(list, func(item any) bool { return At[string](item, key) == value })
}

// Find returns the first item of a list that has that value under key, or nil.
func Find(list []any, key, value string) object {
	if i := IndexWhere(list, key, value); i >= 0 {
		return At[object](list[i])
	}
	return nil
}

// Peek is At for an encoded document, of which it decodes only that value. It does not check that the rest is valid.
// A number loses its fraction, and a value of a map that is not a string reads as "".
func Peek[T string | *int64 | map[string]string | json.RawMessage | []json.RawMessage](encoded []byte, keys ...string) (value T) {
	found := search(encoded, keys)
	switch into := any(&value).(type) {
	case *string:
		*into = found.Str
	case **int64:
		if found.Type == gjson.Number {
			*into = new(found.Int())
		}
	case *map[string]string:
		*into = map[string]string{}
		for key, item := range found.Map() {
			(*into)[key] = item.Str
		}
	case *json.RawMessage:
		*into = json.RawMessage(found.Raw)
	case *[]json.RawMessage:
		if found.IsArray() {
			for _, item := range found.Array() {
				*into = append(*into, json.RawMessage(item.Raw))
			}
		}
	}
	return value
}

// Replace returns an encoded document with other JSON in place of the value under some keys, if it has one there.
func Replace(encoded []byte, replacement string, keys ...string) []byte {
	found := search(encoded, keys)
	if found.Index == 0 {
		return encoded
	}
	return slices.Concat(encoded[:found.Index], []byte(replacement), encoded[found.Index+len(found.Raw):])
}

func search(encoded []byte, keys []string) gjson.Result {
	if len(keys) == 0 {
		return gjson.ParseBytes(encoded)
	}
	path := make([]string, 0, 8)
	for _, key := range keys {
		path = append(path, gjson.Escape(key))
	}
	return gjson.GetBytes(encoded, strings.Join(path, "."))
}

// Decode returns the object in JSON that is known to be valid, or else nil. Whole numbers become int64.
func Decode(encoded []byte) (doc object) {
	_ = kjson.Unmarshal(encoded, &doc)
	return doc
}

// Encode returns the JSON of a value that cannot fail to encode, such as one that was decoded from JSON.
func Encode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}
