package main

import (
	"fmt"
	"strings"
)

// slowToParse is CEL for a quantity whose exponent is too long. Rules run even after the pattern has
// refused a value, so they must leave such a one alone.
func slowToParse(q string) string {
	return "(type(" + q + ") == string && " + q + ".matches('[eE]....'))"
}

// quantity is CEL for the value of a quantity, which may be stored as an integer or as a string.
func quantity(q string) string {
	return "(type(" + q + ") == int ? quantity('0').add(" + q + ") : quantity(" + q + "))"
}

// sameFields is CEL for objects a and b agreeing in some fields. An absent field counts as empty, because a
// Go client drops empty fields from what it writes back, and that must not look like a change.
func sameFields(a, b, empty string, fields ...string) string {
	terms := make([]string, len(fields))
	for i, field := range fields {
		terms[i] = orElse(a+"."+field, empty) + " == " + orElse(b+"."+field, empty)
	}
	return strings.Join(terms, " && ")
}

// sameList is CEL for objects a and b having lists whose items are the same, pair by pair.
func sameList(a, b, field string, sameItem func(a, b string) string) string {
	a, b = a+"."+field, b+"."+field
	index, item := field+"Index", field+"Item"
	return fmt.Sprintf("(size(%s) == size(%s) && (!has(%s) || %s.all(%s, %s, %s)))",
		orElse(a, "[]"), orElse(b, "[]"), a, a, index, item, sameItem(item, b+"["+index+"]"))
}

func samePodSetUpdate(a, b string) string {
	return a + ".name == " + b + ".name && " + sameFields(a, b, "{}", "labels", "annotations", "nodeSelector") +
		" && " + sameList(a, b, "tolerations", sameToleration)
}

func sameToleration(a, b string) string {
	return sameFields(a, b, "''", "key", "operator", "value", "effect") + " && " + sameFields(a, b, "-1", "tolerationSeconds")
}

func orElse(field, absent string) string {
	return fmt.Sprintf("(has(%s) ? %s : %s)", field, field, absent)
}
