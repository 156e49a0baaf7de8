package main

import (
	"math"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const (
	// Parsing a quantity takes time that grows with its exponent, and a fractional exponent does not parse.
	quantityPattern = `^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$`
	// The server's date-time format also takes a lower-case t or z, and any offset. Go would write year 1 back as null.
	timePattern = `^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[-+]([01][0-9]|2[0-3]):[0-5][0-9])$`

	labelName  = `([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]`
	labelValue = `(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?`
)

// keepDecodable refuses the values that the Go types could not read. One stored value of that kind would
// fail every list, and so stop the operator.
func keepDecodable(s *schema) {
	switch {
	case s.XIntOrString:
		s.Pattern, s.MaxLength, s.Minimum = quantityPattern, new(int64(32)), new(0.0)
	case s.Format == "date-time":
		s.Pattern = timePattern
	case s.Format == "int32":
		if s.Minimum == nil {
			s.Minimum = new(float64(math.MinInt32))
		}
		if s.Maximum == nil {
			s.Maximum = new(float64(math.MaxInt32))
		}
	}
}

func addRules(path string, s *schema) {
	switch {
	case path == "Workload.spec.podSets[].template":
		// Tracking who owns each field of a template would cost more than the rest of the write.
		s.XMapType = new("atomic")
	case path == "Workload.status.admission.podSetAssignments[]":
		resourceUsage(s)
	case path == "Workload.status.admissionChecks[]":
		rule(s, ".podSetUpdates", "cannot change while the check stays Ready",
			"self.state != 'Ready' || oldSelf.state != 'Ready' || "+sameList("self", "oldSelf", "podSetUpdates", samePodSetUpdate))
	case path == "QueuePolicy.spec":
		queuePolicy(s)
	case path == "QuotaOverride.spec":
		quotaOverride(s)
	case path == "NodeReservation.spec":
		nodeReservation(s)
	case path == "ClusterQueue.spec":
		onFlavors(s)
	case path == "ClusterQueue.spec.namespaceSelector":
		labelSelector(s)
	case path == "ClusterQueue.spec.resourceGroups[].flavors[].resources[]":
		// A Cohort may lend more than its own quota, since it also holds that of its members.
		rule(s, ".lendingLimit", "must not exceed nominalQuota",
			"!has(self.lendingLimit) || "+slowToParse("self.lendingLimit")+" || "+slowToParse("self.nominalQuota")+
				" || !"+quantity("self.lendingLimit")+".isGreaterThan("+quantity("self.nominalQuota")+")")
	case path == "ResourceFlavor.spec.nodeTaints[]":
		taint(s)
	case strings.HasSuffix(path, ".tolerations[]"):
		toleration(s)
	case strings.HasSuffix(path, ".fairSharing.weight"):
		rule(s, "", "must be 0 or greater than 1e-9", "type(self) == int || "+slowToParse("self")+
			" || !isQuantity(self) || sign(quantity(self)) <= 0 || quantity(self).isGreaterThan(quantity('1n'))")
	}
	if s.XIntOrString && strings.Contains(path, ".spec.") {
		// The pattern refuses this too, but in words that few can read.
		rule(s, "", "must not be negative", "type(self) == int || !self.startsWith('-')")
	}
}

func resourceUsage(s *schema) {
	// Values are compared as amounts, since a Go client writes 1000m back as 1.
	now, before := "self.resourceUsage[r]", "oldSelf.resourceUsage[r]"
	rule(s, ".resourceUsage", "cannot change; remove the admission first",
		"has(self.resourceUsage) && has(oldSelf.resourceUsage) ? self.resourceUsage == oldSelf.resourceUsage || "+
			"(size(self.resourceUsage) == size(oldSelf.resourceUsage) && self.resourceUsage.all(r, r in oldSelf.resourceUsage && "+
			"!"+slowToParse(now)+" && "+quantity(now)+" == "+quantity(before)+")) : "+
			"(!has(self.resourceUsage) || size(self.resourceUsage) == 0) && (!has(oldSelf.resourceUsage) || size(oldSelf.resourceUsage) == 0)")

	// CEL can divide only numbers, so this works in thousandths, as far as a double holds them exactly. Any other resource may be
	// the name of devices, and a claim that pods share is charged once.
	rule(s, ".resourceUsage", "cpu, memory and pods must be divisible by count",
		"oldSelf.hasValue() || !has(self.count) || self.count <= 1 || !has(self.resourceUsage) || self.resourceUsage.all(r, "+
			"!(r in ['cpu', 'memory', 'pods']) || "+slowToParse(now)+" || ["+quantity(now)+".asApproximateFloat()].all(n, n > 1e12 || int(n * 1000.0 + 0.5) % self.count == 0))")
	s.XValidations[len(s.XValidations)-1].OptionalOldSelf = new(true)

	// Rules need a bound on what they loop over. No ClusterQueue covers this many resources.
	edit(s, "resourceUsage", func(usage *schema) { usage.MaxProperties = new(int64(1024)) })
}

func taint(s *schema) {
	edit(s, "key", matches(labelName, 317))
	edit(s, "value", matches(labelValue, 63))
	edit(s, "effect", oneOf("NoSchedule", "PreferNoSchedule", "NoExecute"))
}

func toleration(s *schema) {
	edit(s, "key", matches("("+labelName+")?", 317))
	edit(s, "value", matches(labelValue, 63))
	edit(s, "operator", oneOf("", "Equal", "Exists"))
	edit(s, "effect", oneOf("", "NoSchedule", "PreferNoSchedule", "NoExecute"))
	const exists = "(has(self.operator) && self.operator == 'Exists')"
	rule(s, ".operator", "must be Exists when there is no key", "(has(self.key) && self.key != '') || "+exists)
	rule(s, ".value", "must be empty when operator is Exists", "!has(self.value) || self.value == '' || !"+exists)
	rule(s, ".effect", "must be NoExecute when tolerationSeconds is set",
		"!has(self.tolerationSeconds) || (has(self.effect) && self.effect == 'NoExecute')")
}

func labelSelector(s *schema) {
	edit(s, "matchLabels", func(labels *schema) {
		labels.MaxProperties = new(int64(1024))
		matches(labelValue, 63)(labels.AdditionalProperties.Schema)
		rule(labels, "", "each key must be a label name, such as team or example.com/team",
			"self.all(k, !format.qualifiedName().validate(k).hasValue())")
	})
	expression := s.Properties["matchExpressions"].Items.Schema
	edit(expression, "key", matches(labelName, 317))
	edit(expression, "operator", oneOf("In", "NotIn", "Exists", "DoesNotExist"))
	matches(labelValue, 63)(expression.Properties["values"].Items.Schema)
	rule(expression, ".values", "must be given for In and NotIn, and only for them",
		"(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)")
}

// onFlavors refuses a check for a flavor that the queue does not list. Older releases of Kueue stored such queues, and those
// can still be edited in every other way.
func onFlavors(s *schema) {
	const listed = "!has(self.admissionChecksStrategy) || self.admissionChecksStrategy.admissionChecks.all(c, !has(c.onFlavors) || size(c.onFlavors) == 0 || " +
		"(has(self.resourceGroups) && [c.onFlavors.transformMapEntry(i, name, {name: true})].all(named, " +
		"size(c.onFlavors) == self.resourceGroups.map(g, g.flavors.filter(f, f.name in named).size()).sum())))"
	const old = "oldSelf.value()"
	flavors := func(spec string) string { return spec + ".resourceGroups.map(g, g.flavors.map(f, f.name))" }
	unchanged := "oldSelf.hasValue() && has(" + old + ".admissionChecksStrategy) && self.admissionChecksStrategy == " + old + ".admissionChecksStrategy && " +
		"has(self.resourceGroups) == has(" + old + ".resourceGroups) && (!has(self.resourceGroups) || " + flavors("self") + " == " + flavors(old) + ")"
	rule(s, ".admissionChecksStrategy.admissionChecks", "onFlavors may name only flavors of resourceGroups", listed+" || ("+unchanged+")")
	s.XValidations[len(s.XValidations)-1].OptionalOldSelf = new(true)
}

func rule(s *schema, fieldPath, message, expression string) {
	s.XValidations = append(s.XValidations, apiextensionsv1.ValidationRule{Rule: expression, FieldPath: fieldPath, Message: message})
}

func matches(pattern string, maxLength int64) func(*schema) {
	return func(s *schema) { s.Pattern, s.MaxLength = "^"+pattern+"$", &maxLength }
}

func oneOf(values ...string) func(*schema) {
	return func(s *schema) {
		for _, v := range values {
			s.Enum = append(s.Enum, apiextensionsv1.JSON{Raw: []byte(strconv.Quote(v))})
		}
	}
}
