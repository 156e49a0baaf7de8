package jobkind

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/write"
)

// object is a decoded JSON object.
type object = map[string]any

// Pointer is a JSON pointer through objects, as its unescaped keys.
type Pointer []string

var (
	escapeKey   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapeKey = strings.NewReplacer("~1", "/", "~0", "~")
)

func (p Pointer) String() string {
	var text strings.Builder
	for _, key := range p {
		text.WriteString("/" + escapeKey.Replace(key))
	}
	return text.String()
}

// Field returns p as people write it, such as spec.suspend.
func (p Pointer) Field() string { return strings.Join(p, ".") }

func (p Pointer) child(key string) Pointer { return append(slices.Clip(p), key) }

// get returns the value at p, which is nil if there is none.
func (p Pointer) get(doc object) any {
	var value any = doc
	for _, key := range p {
		parent, _ := value.(object)
		value = parent[key]
	}
	return value
}

// parents counts the leading keys of p that are objects in doc, not counting the last key.
func (p Pointer) parents(doc object) int {
	for i, key := range p[:len(p)-1] {
		if doc, _ = doc[key].(object); doc == nil {
			return i
		}
	}
	return len(p) - 1
}

// set returns the operation that stores value at p in a document where so many of its parents exist.
func (p Pointer) set(parents int, value any) write.Op {
	for _, key := range slices.Backward(p[parents+1:]) {
		value = object{key: value}
	}
	return write.Op{Op: "add", Path: p[:parents+1].String(), Value: value}
}

func (p Pointer) remove() write.Op { return write.Op{Op: "remove", Path: p.String()} }

// diff appends the operations that turn before, the object at p, into after. They name only what differs.
func (p Pointer) diff(ops []write.Op, before, after object) []write.Op {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[key]; !kept {
			ops = append(ops, p.child(key).remove())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		old, had := before[key]
		oldObject, wasObject := old.(object)
		newObject, isObject := after[key].(object)
		if wasObject && isObject {
			ops = p.child(key).diff(ops, oldObject, newObject)
		} else if !had || !reflect.DeepEqual(old, after[key]) {
			ops = append(ops, write.Op{Op: "add", Path: p.child(key).String(), Value: after[key]})
		}
	}
	return ops
}
