package main

import (
	_ "embed"
	"slices"
	"strings"
)

// This file lets the chart take the values of Kueue's chart. It lists them, and kueue.tpl moves them to their places when Helm runs.

//go:embed kueue.tpl
var translation string

// readValues begins each template that reads a value which one of Kueue's can set.
const readValues = "{{- $values := include \"sluice.values\" . | fromJson }}\n"

// kueueValue is a value of Kueue's chart, as kueue.tpl reads it.
type kueueValue struct {
	Path string `json:"path"`
	// To is the value that it sets: one of ours, or one below "kueue". A map is laid over Preset, which is what is there otherwise.
	To     string `json:"to,omitempty"`
	Preset any    `json:"preset,omitempty"`
	// TargetPort means that it lists the ports of a Service, and that To gets the target of the first.
	TargetPort bool `json:"targetPort,omitempty"`
	// Unused says why it has no effect. That is reported unless the value is Unless, which asks for what happens anyway.
	Unused string `json:"unused,omitempty"`
	Unless any    `json:"unless,omitempty"`

	// like is a value of its type, for the schema.
	like any
}

// bindKueueValues makes the templates read Kueue's values, and returns all that the chart accepts. Ours are those of bindValues.
func bindKueueValues(objects object, ours []value) []kueueValue {
	at(objects, "deployment/sluice", "metadata")["annotations"] = when{".Values.unused", object{
		"sluice.dev/unused-values": expression(`keys .Values.unused | sortAlpha | join ", " | quote`),
	}}
	return slices.Concat(renamedValues(ours), bindKueuePod(objects), bindKueueOthers(objects), unusedValues())
}

// renamedValues returns those for which the chart has a name of its own.
func renamedValues(ours []value) []kueueValue {
	renamed := func(path, to string) kueueValue {
		preset := ours[slices.IndexFunc(ours, func(v value) bool { return v.name == to })].preset
		return kueueValue{Path: path, To: to, Preset: preset, like: preset}
	}
	ports := func(path, to string, usual object) kueueValue {
		v := renamed(path, to)
		v.TargetPort, v.like, v.Unless = true, listOf{object{}}, []any{usual}
		v.Unused = "only the first targetPort is used, and the Service keeps its own port"
		return v
	}
	return []kueueValue{
		renamed("controllerManager.replicas", "replicas"),
		renamed("controllerManager.hostNetwork", "hostNetwork"),
		renamed("controllerManager.imagePullSecrets", "imagePullSecrets"),
		renamed("controllerManager.nodeSelector", "nodeSelector"),
		renamed("controllerManager.tolerations", "tolerations"),
		renamed("controllerManager.topologySpreadConstraints", "topologySpreadConstraints"),
		renamed("controllerManager.manager.priorityClassName", "priorityClassName"),
		renamed("controllerManager.manager.podAnnotations", "podAnnotations"),
		renamed("controllerManager.manager.resources", "resources"),
		renamed("metrics.prometheusNamespace", "prometheusNamespace"),
		ports("webhookService.ports", "webhookPort", object{"port": 443, "protocol": "TCP", "targetPort": 9443}),
		ports("metricsService.ports", "metricsPort", object{"name": "https", "port": 8443, "protocol": "TCP", "targetPort": 8443}),
		{Path: "controllerManager.manager.image.pullPolicy", To: "image.pullPolicy", like: ""},
	}
}

// onlyKueues returns a value for which the chart has no name of its own. Templates read it as .Values.kueue.NAME.
func onlyKueues(path, name string, like any) kueueValue {
	return kueueValue{Path: path, To: "kueue." + name, like: like}
}

// replaceField makes such a value take the place of a field. If both are maps, the value is laid over the field.
func replaceField(in object, key, path, name string, like any) kueueValue {
	v := onlyKueues(path, name, like)
	if fields, isMap := in[key].(object); isMap {
		v.Preset = fields
	}
	in[key] = either{v.To, in[key]}
	return v
}

func bindKueuePod(objects object) []kueueValue {
	deployment := at(objects, "deployment/sluice", "spec")
	pod := at(deployment, "template", "spec")
	container := at(pod["containers"].([]any)[0])
	number := int64(0)
	probe := group{"initialDelaySeconds": number, "periodSeconds": number, "timeoutSeconds": number, "failureThreshold": number, "successThreshold": number}
	return []kueueValue{
		replaceField(deployment, "strategy", "controllerManager.strategy", "strategy", object{}),
		replaceField(pod, "dnsPolicy", "controllerManager.dnsPolicy", "dnsPolicy", ""),
		replaceField(pod, "securityContext", "controllerManager.manager.podSecurityContext", "podSecurityContext", object{}),
		replaceField(container, "securityContext", "controllerManager.manager.containerSecurityContext", "containerSecurityContext", object{}),
		replaceField(container, "livenessProbe", "controllerManager.livenessProbe", "livenessProbe", probe),
		replaceField(container, "readinessProbe", "controllerManager.readinessProbe", "readinessProbe", probe),
		onlyKueues("controllerManager.featureGates", "featureGates", listOf{required{"name": "", "enabled": false}}),
		onlyKueues("controllerManager.manager.logLevel", "logLevel", number),
	}
}

func bindKueueOthers(objects object) []kueueValue {
	budget, metrics, webhook := at(objects, "poddisruptionbudget/sluice", "spec"), at(objects, "service/sluice-metrics"), at(objects, "service/sluice-webhook", "spec")
	const hasMinimum = `hasKey .Values.kueue "minAvailable"`
	budget["minAvailable"] = when{hasMinimum, expression("toJson .Values.kueue.minAvailable")}
	budget["maxUnavailable"] = when{"not (" + hasMinimum + ")", budget["maxUnavailable"]}
	webhook["ipFamilies"] = when{".Values.kueue.dualStack", expression(`.Values.kueue.ipFamilies | default (list "IPv6" "IPv4") | toJson`)}
	webhook["ipFamilyPolicy"] = when{".Values.kueue.dualStack", expression(`.Values.kueue.ipFamilyPolicy | default "PreferDualStack" | quote`)}
	values := []kueueValue{
		onlyKueues("controllerManager.podDisruptionBudget.enabled", "budget", false),
		onlyKueues("controllerManager.podDisruptionBudget.minAvailable", "minAvailable", numberOrText{}),
		replaceField(at(metrics, "metadata"), "labels", "metricsService.labels", "metricsLabels", object{}),
		replaceField(at(metrics, "metadata"), "annotations", "metricsService.annotations", "metricsAnnotations", object{}),
		replaceField(at(metrics, "spec"), "type", "metricsService.type", "metricsType", ""),
		replaceField(webhook, "type", "webhookService.type", "webhookType", ""),
		onlyKueues("webhookService.ipDualStack.enabled", "dualStack", false),
		onlyKueues("webhookService.ipDualStack.ipFamilies", "ipFamilies", []any{}),
		onlyKueues("webhookService.ipDualStack.ipFamilyPolicy", "ipFamilyPolicy", ""),
		replaceField(at(objects, "certificate/sluice-webhook", "spec"), "issuerRef", "certManager.issuerRef", "issuerRef", object{}),
		onlyKueues("enableVisibilityAuthReaderRoleBinding", "authenticationReader", false),
	}
	for name, condition := range map[string]string{
		"poddisruptionbudget/sluice":               `ne (toJson .Values.kueue.budget) "false"`,
		"rolebinding/sluice-authentication-reader": `ne (toJson .Values.kueue.authenticationReader) "false"`,
		"issuer/sluice-self-signed":                "not .Values.kueue.issuerRef",
		"certificate/sluice-ca":                    "not .Values.kueue.issuerRef",
		"issuer/sluice":                            "not .Values.kueue.issuerRef",
	} {
		objects[name] = when{condition, objects[name]}
	}
	return values
}

func unusedValues() []kueueValue {
	const (
		names     = "Sluice's objects have fixed names"
		image     = "it names Kueue's image, and Sluice's is set by image.repository and image.tag"
		dashboard = "the dashboard is kubectl sluice dashboard, which installs nothing"
	)
	return []kueueValue{
		{Path: "controllerManager.manager.image.repository", Unused: image, like: ""},
		{Path: "controllerManager.manager.image.tag", Unused: image, like: numberOrText{}},
		{Path: "nameOverride", Unused: names, like: ""},
		{Path: "fullnameOverride", Unused: names, like: ""},
		{Path: "enableKueueViz", Unused: dashboard, Unless: false, like: false},
		{Path: "kueueViz", Unused: dashboard, like: object{}},
		{Path: "enableVisibilityAPF", Unused: "the pending-workloads API has no priority level of its own", Unless: false, like: false},
		{Path: "enableMutatingAdmissionPolicy", Unused: "the operator clears nominatedClusterNames itself", Unless: false, like: false},
		{Path: "kubernetesClusterDomain", Unused: "the certificate names the Services without a domain", Unless: "cluster.local", like: ""},
		{Path: "mutatingWebhook.reinvocationPolicy", Unused: "it is always IfNeeded, so that a label which a later webhook adds is seen", Unless: "IfNeeded", like: ""},
		{Path: "metrics.serviceMonitor.tlsConfig", Unused: "the ServiceMonitor always checks the operator's certificate against its CA", like: object{}},
	}
}

// readTranslated makes a template read its values through kueue.tpl, if one of Kueue's can set any of them.
func readTranslated(template string, values []kueueValue) string {
	if !slices.ContainsFunc(values, func(v kueueValue) bool { return v.To != "" && strings.Contains(template, ".Values."+v.To) }) {
		return template
	}
	return readValues + strings.ReplaceAll(template, ".Values.", "$values.")
}

// kueueSchemas returns the schema of each top-level key of Kueue's. As in Kueue's own values.yaml, any value may be null.
func kueueSchemas(values []kueueValue) object {
	all := group{}
	for _, v := range values {
		in, keys := all, strings.Split(v.Path, ".")
		for _, key := range keys[:len(keys)-1] {
			if in[key] == nil {
				in[key] = group{}
			}
			in = in[key].(group)
		}
		in[keys[len(keys)-1]] = v.like
	}
	schemas := at(schemaOf(all), "properties")
	allowNull(schemas)
	return schemas
}

func allowNull(schemas object) {
	for _, schema := range schemas {
		schema := schema.(object)
		types, several := schema["type"].([]any)
		if !several {
			types = []any{schema["type"]}
		}
		schema["type"] = append(types, "null")
		if properties, has := schema["properties"].(object); has {
			allowNull(properties)
		}
	}
}
