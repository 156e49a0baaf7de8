package jobkind

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/write"
)

// object is a decoded JSON object.
type object = map[string]any

// Pointer is a JSON pointer, as its unescaped keys.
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

// Field returns p as people write it, such as spec.roles[0].pod.
func (p Pointer) Field() string {
	var text strings.Builder
	for _, key := range p {
		if isIndex(key) {
			text.WriteString("[" + key + "]")
		} else {
			text.WriteString("." + key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

func isIndex(key string) bool {
	_, err := strconv.Atoi(key)
	return err == nil
}

func (p Pointer) child(keys ...string) Pointer { return append(slices.Clip(p), keys...) }

func (p Pointer) index(i int) Pointer { return p.child(strconv.Itoa(i)) }

// get returns the value at p, which is nil if there is none.
func (p Pointer) get(value any) any { return jsondoc.At[any](value, p...) }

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

// put stores value at p, which is outside any list, and makes the objects on the way.
func (p Pointer) put(doc object, value any) {
	for _, key := range p[:len(p)-1] {
		if jsondoc.At[object](doc, key) == nil {
			doc[key] = object{}
		}
		doc = doc[key].(object)
	}
	doc[p[len(p)-1]] = value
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
		if old, had := before[key]; had {
			ops = p.child(key).diffValues(ops, old, after[key])
		} else {
			ops = append(ops, write.Op{Op: "add", Path: p.child(key).String(), Value: after[key]})
		}
	}
	return ops
}

func (p Pointer) diffValues(ops []write.Op, before, after any) []write.Op {
	oldObject, wasObject := before.(object)
	newObject, isObject := after.(object)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	switch {
	case wasObject && isObject:
		return p.diff(ops, oldObject, newObject)
	case wasList && isList:
		return p.diffLists(ops, oldList, newList)
	case reflect.DeepEqual(before, after):
		return ops
	}
	return append(ops, write.Op{Op: "replace", Path: p.String(), Value: after})
}

// diffLists names single items, so that those which stay are never sent.
func (p Pointer) diffLists(ops []write.Op, before, after []any) []write.Op {
	for i, item := range after {
		for len(before) > len(after)-i && !reflect.DeepEqual(before[0], item) {
			ops, before = append(ops, p.index(i).remove()), before[1:]
		}
		if len(before) == 0 {
			ops = append(ops, write.Op{Op: "add", Path: p.index(i).String(), Value: item})
		} else {
			ops, before = p.index(i).diffValues(ops, before[0], item), before[1:]
		}
	}
	for range before {
		ops = append(ops, p.index(len(after)).remove())
	}
	return ops
}
