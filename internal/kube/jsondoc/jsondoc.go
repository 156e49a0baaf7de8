// Package jsondoc reads and encodes decoded JSON for which there is no Go type.
package jsondoc

import (
	"encoding/json"
	"strconv"
)

// At returns the value under some keys or indexes, which is zero if there is none of that type.
func At[T any](value any, keys ...string) (found T) {
	for _, key := range keys {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(parent) {
				return found
			}
			value = parent[i]
		default:
			return found
		}
	}
	found, _ = value.(T)
	return found
}

// Encode returns the JSON of a value that was decoded from JSON, and so cannot fail to encode.
func Encode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}

// object is a decoded JSON object.
type object = map[string]any
