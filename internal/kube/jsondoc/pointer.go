package jsondoc

import (
	"slices"
	"strconv"
	"strings"
)

// Pointer is a JSON pointer, as its unescaped keys.
type Pointer []string

var (
	escapeKey   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapeKey = strings.NewReplacer("~1", "/", "~0", "~")
)

// ParsePointer splits a JSON pointer such as /spec/suspend. The result has at least one key.
func ParsePointer(text string) Pointer {
	keys := strings.Split(strings.TrimPrefix(text, "/"), "/")
	for i := range keys {
		keys[i] = unescapeKey.Replace(keys[i])
	}
	return keys
}

// UnmarshalText lets a field of a configuration be a Pointer.
func (p *Pointer) UnmarshalText(text []byte) error {
	*p = ParsePointer(string(text))
	return nil
}

// String returns p as a JSON patch writes it, such as /spec/roles/0/pod.
func (p Pointer) String() string {
	var text strings.Builder
	for _, key := range p {
		text.WriteString("/" + escapeKey.Replace(key))
	}
	return text.String()
}

// Field returns p as people write it, such as spec.roles[0].pod.
func (p Pointer) Field() string {
	var text strings.Builder
	for _, key := range p {
		if IsIndex(key) {
			text.WriteString("[" + key + "]")
		} else {
			text.WriteString("." + key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// IsIndex reports whether a key could be the index of a list.
func IsIndex(key string) bool {
	_, err := strconv.Atoi(key)
	return err == nil
}

// Child returns a new pointer to something inside p.
func (p Pointer) Child(keys ...string) Pointer { return append(slices.Clip(p), keys...) }

func (p Pointer) index(i int) Pointer { return p.Child(strconv.Itoa(i)) }

// Get is At for a value of any type.
func (p Pointer) Get(value any) any { return At[any](value, p...) }
