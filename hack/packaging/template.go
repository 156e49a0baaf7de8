package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// A template is a YAML document that may also hold these kinds of node.
type (
	object = map[string]any

	// when is a field or an item that exists only if a Helm pipeline is true.
	when struct {
		condition string
		node      any
	}
	// expression is a scalar, as a Helm pipeline.
	expression string
	// optional is a field that has the content of a value, unless that is empty.
	optional string
	// more stands for the items or fields of a value, beside the others. Its key is not used.
	more string
	// either is a field that has the content of a value, or if that is empty its usual node, which may be nil.
	either struct {
		value string
		usual any
	}
)

const baseNamespace = "sluice-system"

// extend adds to a template what an overlay adds to it, on the condition of a value.
func extend(template, overlay any, value, path string) (_ any, err error) {
	switch t := template.(type) {
	case when:
		t.node, err = extend(t.node, overlay, value, path)
		return t, err
	case object:
		fields, _ := overlay.(object)
		for key := range t {
			if t[key], err = extend(t[key], fields[key], value, path+"/"+key); err != nil {
				return nil, err
			}
		}
		for key, field := range fields {
			if _, known := t[key]; !known {
				t[key] = when{".Values." + value, field}
			}
		}
		return t, nil
	case []any:
		if items, _ := overlay.([]any); len(items) >= len(t) {
			for i, item := range items {
				if i == len(t) {
					t = append(t, when{".Values." + value, item})
				} else if t[i], err = extend(t[i], item, value, fmt.Sprintf("%s/%d", path, i)); err != nil {
					return nil, err
				}
			}
			return t, nil
		}
	default:
		if template == overlay {
			return t, nil
		}
	}
	return nil, fmt.Errorf("the overlay for %s changes %s, but the chart can only follow one that adds objects, fields and last items", value, path)
}

// document returns the text of a template for one object.
func document(node any) string {
	if w, ok := node.(when); ok {
		return w.around(document(w.node))
	}
	return block(node, "")
}

func (w when) around(text string) string {
	return "{{- if " + w.condition + " }}\n" + text + "{{- end }}\n"
}

// block returns the lines of an object or a list.
func block(node any, indent string) string {
	var text strings.Builder
	fields, _ := node.(object)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		text.WriteString(entry(scalar(key, "")+":", fields[key], indent))
	}
	items, _ := node.([]any)
	for _, item := range items {
		text.WriteString(entry("-", item, indent))
	}
	return text.String()
}

// entry returns the lines of a field or an item, which starts with lead.
func entry(lead string, node any, indent string) string {
	included := func(value, head string, depth int) string {
		return fmt.Sprintf("{{- with .Values.%s }}\n%s{{- toYaml . | nindent %d }}\n{{- end }}\n", value, head, depth)
	}
	switch n := node.(type) {
	case when:
		return n.around(entry(lead, n.node, indent))
	case expression:
		return fmt.Sprintf("%s%s {{ %s }}\n", indent, lead, n)
	case optional:
		return included(string(n), indent+lead+"\n", len(indent)+2)
	case either:
		otherwise := ""
		if n.usual != nil {
			otherwise = "{{- else }}\n" + entry(lead, n.usual, indent)
		}
		return strings.Replace(entry(lead, optional(n.value), indent), "{{- end }}\n", otherwise+"{{- end }}\n", 1)
	case more:
		return included(string(n), "", len(indent))
	}
	switch inner := block(node, indent+"  "); {
	case inner == "":
		return indent + lead + " " + scalar(node, indent) + "\n"
	case lead == "-" && strings.HasPrefix(inner, " "):
		return indent + "- " + inner[len(indent)+2:]
	default:
		return indent + lead + "\n" + inner
	}
}

var templated = strings.NewReplacer("{{", `{{"{{"}}`, baseNamespace, "{{ .Release.Namespace }}")

func scalar(node any, indent string) string {
	if node == baseNamespace {
		return "{{ .Release.Namespace | quote }}" // It may look like a number.
	}
	lines := strings.Split(strings.TrimSuffix(asYAML(node), "\n"), "\n")
	for i, line := range lines {
		if i > 0 && line != "" {
			lines[i] = indent + line
		}
	}
	return templated.Replace(strings.Join(lines, "\n"))
}

func asYAML(node any) string {
	text, err := yaml.Marshal(node)
	if err != nil {
		panic(err) // Every node came from YAML, or is a literal of this program.
	}
	return string(text)
}
