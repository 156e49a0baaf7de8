{{- /*
sluice.values gives as JSON the values that the templates read: the release's own, with those of Kueue's chart moved to their places.
files/kueue-values.yaml says where each goes. The key "kueue" has those for which this chart has no name, and "unused" why the rest have no effect.
*/ -}}
{{- define "sluice.values" -}}
{{- $values := dict "kueue" dict "unused" dict -}}
{{- range $key, $value := toJson .Values | fromJson }}{{ $_ := set $values $key $value }}{{ end -}}
{{- $nothing := list "null" `""` "[]" "{}" -}}

{{- range $rule := .Files.Get "files/kueue-values.yaml" | fromYamlArray -}}
  {{- $given := $values -}}
  {{- range splitList "." $rule.path }}{{ if kindIs "map" $given }}{{ $given = get $given . }}{{ end }}{{ end -}}
  {{- if and $rule.unused (not (has (toJson $given) (append $nothing (toJson $rule.unless)))) -}}
    {{- $_ := set $values.unused $rule.path $rule.unused -}}
  {{- end -}}
  {{- if and $rule.targetPort $given -}}
    {{- $given = get (first $given) "targetPort" -}}
    {{- if kindIs "string" $given }}{{ $given = "" }}{{ end -}}
  {{- end -}}

  {{- if and $rule.to (not (has (toJson $given) $nothing)) -}}
    {{- $into := $values -}}
    {{- range splitList "." $rule.to | initial }}{{ $into = get $into . }}{{ end -}}
    {{- $key := splitList "." $rule.to | last -}}
    {{- if not (has (get $into $key | toJson) (append $nothing (toJson $rule.preset))) -}}
      {{- printf "%s and Kueue's %s set the same thing: remove one of them" $rule.to $rule.path | fail -}}
    {{- end -}}
    {{- $_ := set $into $key $rule.preset -}}
    {{- include "sluice.overlay" (list $into (dict $key $given)) -}}
  {{- end -}}
{{- end -}}

{{- $kueue := $values.kueue -}}
{{- /* Kueue's constraints select its pods by labels that ours do not have. */ -}}
{{- if dig "topologySpreadConstraints" "" (default dict $values.controllerManager) -}}
  {{- range $values.topologySpreadConstraints }}{{ $_ := set . "labelSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" "sluice")) }}{{ end -}}
{{- end -}}
{{- if and $kueue.budget (not (hasKey $kueue "minAvailable")) }}{{ $_ := set $kueue "minAvailable" 1 }}{{ end -}}
{{- with $kueue.featureGates -}}
  {{- $gates := list -}}
  {{- range . }}{{ $gates = append $gates (printf "%s=%t" .name .enabled) }}{{ end -}}
  {{- include "sluice.flag" (list $values "controllerManager.featureGates" "--feature-gates" (join "," $gates)) -}}
{{- end -}}
{{- /* Kueue's ordinary level is 2, which says about as much as our 0. */ -}}
{{- if gt (int $kueue.logLevel) 2 -}}
  {{- include "sluice.flag" (list $values "controllerManager.manager.logLevel" "--v" (int $kueue.logLevel)) -}}
{{- end -}}
{{- include "sluice.overridden" $values -}}
{{- toJson $values -}}
{{- end -}}

{{- /* sluice.overridden notes the keys of the configuration file that Kueue's chart follows, and over which our Deployment's flags win. */ -}}
{{- define "sluice.overridden" -}}
{{- $values := . -}}
{{- $file := (.managerConfig).controllerManagerConfigYaml | default "" | fromYaml -}}
{{- range $setting := list
  (list "webhook" "port" (.webhookPort | default 9443 | int) "webhookPort sets that")
  (list "metrics" "bindAddress" (.metricsPort | default 8443 | int | printf ":%d") "metricsPort sets that")
  (list "health" "healthProbeBindAddress" (.healthPort | default 8081 | int | printf ":%d") "healthPort sets that")
  (list "leaderElection" "leaderElect" true "a rollout runs two operators at once, so they always elect a leader") -}}
  {{- $section := get $file (first $setting) -}}
  {{- if kindIs "map" $section -}}
    {{- if not (has (get $section (index $setting 1) | toJson) (list "null" `""` (toJson (index $setting 2)))) -}}
      {{- $_ := set $values.unused (printf "%s.%s in managerConfig" (first $setting) (index $setting 1)) (last $setting) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- /* sluice.overlay lays the second of two maps over the first, as Helm lays values over a chart's defaults: null removes a key. */ -}}
{{- define "sluice.overlay" -}}
{{- $into := first . -}}
{{- range $key, $value := last . -}}
  {{- if kindIs "invalid" $value -}}
    {{- $_ := unset $into $key -}}
  {{- else if kindIs "map" $value -}}
    {{- if not (kindIs "map" (get $into $key)) }}{{ $_ := set $into $key dict }}{{ end -}}
    {{- include "sluice.overlay" (list (get $into $key) $value) -}}
  {{- else -}}
    {{- $_ := set $into $key $value -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- /* sluice.flag takes the values, the path of one of Kueue's, a flag and its argument, and adds the flag to extraArgs. */ -}}
{{- define "sluice.flag" -}}
{{- $values := first . }}{{ $path := index . 1 }}{{ $flag := index . 2 -}}
{{- range $values.extraArgs -}}
  {{- if eq (toString . | splitList "=" | first) $flag -}}
    {{- printf "%s in extraArgs and Kueue's %s set the same thing: remove one of them" $flag $path | fail -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $values "extraArgs" (append (default list $values.extraArgs) (printf "%s=%v" $flag (last .))) -}}
{{- end -}}
