package jsondoc

import (
	"maps"
	"reflect"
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

func IsIndex(key string) bool {
	_, err := strconv.Atoi(key)
	return err == nil
}

func (p Pointer) Child(keys ...string) Pointer { return append(slices.Clip(p), keys...) }

func (p Pointer) index(i int) Pointer { return p.Child(strconv.Itoa(i)) }

// Get returns the value at p, which is nil if there is none.
func (p Pointer) Get(value any) any { return At[any](value, p...) }

// Parents counts the leading keys of p that are objects in doc, not counting the last key.
func (p Pointer) Parents(doc object) int {
	for i, key := range p[:len(p)-1] {
		if doc, _ = doc[key].(object); doc == nil {
			return i
		}
	}
	return len(p) - 1
}

// AddOp returns the operation that stores value at p in a document where so many of its parents exist.
func (p Pointer) AddOp(parents int, value any) Op {
	for _, key := range slices.Backward(p[parents+1:]) {
		value = object{key: value}
	}
	return Op{Op: "add", Path: p[:parents+1].String(), Value: value}
}

// Put stores value at p, which is outside any list, and makes the objects on the way.
func (p Pointer) Put(doc object, value any) {
	for _, key := range p[:len(p)-1] {
		if At[object](doc, key) == nil {
			doc[key] = object{}
		}
		doc = doc[key].(object)
	}
	doc[p[len(p)-1]] = value
}

func (p Pointer) RemoveOp() Op { return Op{Op: "remove", Path: p.String()} }

// Diff returns the operations that turn before into after. They name only what differs.
func Diff(before, after object) []Op { return Pointer{}.diff(nil, before, after) }

// diff appends the operations that turn before, the object at p, into after. They name only what differs.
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

// Edit returns the operations that do to a document what change does to a decoded copy of it. They name
// only what differs.
func Edit(doc []byte, change func(map[string]any) error) ([]Op, error) {
	after := Decode(doc)
	if err := change(after); err != nil {
		return nil, err
	}
	return Diff(Decode(doc), after), nil
}

// Op is one JSON patch operation. Value is ignored by "remove".
type Op struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}
