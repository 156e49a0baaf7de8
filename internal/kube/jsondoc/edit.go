package jsondoc

import (
	"maps"
	"reflect"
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
		maps.DeleteFunc(value, func(_ string, child any) bool { return child == nil })
		for _, child := range value {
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

// Op is one JSON patch operation. Value is ignored by "remove".
type Op struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Parents counts the leading keys of p that are objects in doc, not counting the last key.
func (p Pointer) Parents(doc object) int {
	if At[object](doc, p[:len(p)-1]...) != nil {
		// This also holds for a path through a list.
		return len(p) - 1
	}
	for i, key := range p[:len(p)-1] {
		doc, _ = doc[key].(object)
		if doc == nil {
			return i
		}
	}
	return len(p) - 1
}

// AddOp returns the operation that stores value at p, and makes the parents that are missing. The number of those
// that exist comes from Parents.
func (p Pointer) AddOp(parents int, value any) Op {
	for _, key := range slices.Backward(p[parents+1:]) {
		value = object{key: value}
	}
	return Op{Op: "add", Path: p[:parents+1].String(), Value: value}
}

// RemoveOp returns the operation that removes the value at p.
func (p Pointer) RemoveOp() Op { return Op{Op: "remove", Path: p.String()} }

// Edit calls change on a decoded copy of a document, and returns the operations that make the same change.
func Edit(doc []byte, change func(map[string]any) error) ([]Op, error) {
	after := Decode(doc)
	if err := change(after); err != nil {
		return nil, err
	}
	return Diff(Decode(doc), after), nil
}

// Diff returns the operations that turn before into after. They name only what differs.
func Diff(before, after object) []Op { return Pointer{}.diff(nil, before, after) }

// diff appends the operations that turn before, the object at p, into after.
func (p Pointer) diff(ops []Op, before, after object) []Op {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[key]; !kept {
			ops = append(ops, p.Child(key).RemoveOp())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, had := before[key]; had {
			ops = p.Child(key).diffValues(ops, old, after[key])
		} else {
			ops = append(ops, Op{Op: "add", Path: p.Child(key).String(), Value: after[key]})
		}
	}
	return ops
}

func (p Pointer) diffValues(ops []Op, before, after any) []Op {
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
	return append(ops, Op{Op: "replace", Path: p.String(), Value: after})
}

// diffLists names single items, so that those which stay are never sent.
func (p Pointer) diffLists(ops []Op, before, after []any) []Op {
	for i, item := range after {
		for len(before) > len(after)-i && !reflect.DeepEqual(before[0], item) {
			ops, before = append(ops, p.index(i).RemoveOp()), before[1:]
		}
		if len(before) == 0 {
			ops = append(ops, Op{Op: "add", Path: p.index(i).String(), Value: item})
		} else {
			ops, before = p.index(i).diffValues(ops, before[0], item), before[1:]
		}
	}
	for range before {
		ops = append(ops, p.index(len(after)).RemoveOp())
	}
	return ops
}
