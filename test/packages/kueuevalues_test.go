package packages

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// sameInOurWords is what testdata/kueue-values.yaml says, as far as our own values can say it.
const sameInOurWords = `
enablePrometheus: true
enableCertManager: true
replicas: 3
hostNetwork: true
extraArgs: ["--feature-gates=PriorityBoost=true,LocalQueueMetrics=false", --v=4]
imagePullSecrets: [{name: login}]
nodeSelector: {pool: system}
tolerations: [{key: system}]
topologySpreadConstraints: [{maxSkew: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app.kubernetes.io/name: sluice}}}]
image: {pullPolicy: Always}
priorityClassName: urgent
podAnnotations: {note: "1"}
resources: {limits: {memory: 2Gi}, requests: {memory: 1Gi}}
prometheusNamespace: observability
webhookPort: 10250
`

func TestAValuesFileForKueueMeansTheSame(t *testing.T) {
	s := newShell(t, "helm")
	s.run(`helm lint --strict "$ROOT/manifests/chart" --values "$TESTDATA/kueue-values.yaml"`)
	s.write("ours.yaml", sameInOurWords)
	const withVisibility = template + `--set enableVisibility=true `
	want, got := s.objects(withVisibility+`--values ours.yaml`), s.objects(withVisibility+`--values "$TESTDATA/kueue-values.yaml"`)

	set := func(object map[string]any, path, text string) {
		var value any
		s.must(yaml.Unmarshal([]byte(text), &value))
		s.must(unstructured.SetNestedField(object, value, strings.Split(path, ".")...))
	}
	deployment := want["Deployment/sluice"]
	set(deployment, "metadata.annotations", `sluice.dev/unused-values: "controllerManager.manager.image.repository, enableKueueViz, webhookService.ports"`)
	set(deployment, "spec.strategy", "type: Recreate")
	set(deployment, "spec.template.spec.dnsPolicy", "Default")
	set(deployment, "spec.template.spec.securityContext.runAsUser", "1000650000")
	containers, _, _ := unstructured.NestedFieldNoCopy(deployment, "spec", "template", "spec", "containers")
	container := containers.([]any)[0].(map[string]any)
	set(container, "securityContext.readOnlyRootFilesystem", "false")
	set(container, "livenessProbe.initialDelaySeconds", "15")
	set(container, "readinessProbe.periodSeconds", "10")
	set(want["PodDisruptionBudget/sluice"], "spec.minAvailable", "1")
	unstructured.RemoveNestedField(want["PodDisruptionBudget/sluice"], "spec", "maxUnavailable")
	set(want["Service/sluice-metrics"], "metadata.labels.team", "platform")
	set(want["Service/sluice-metrics"], "metadata.annotations.scrape", `"true"`)
	set(want["Service/sluice-metrics"], "spec.type", "NodePort")
	set(want["Service/sluice-webhook"], "spec.type", "ClusterIP")
	set(want["Service/sluice-webhook"], "spec.ipFamilies", "[IPv4, IPv6]")
	set(want["Service/sluice-webhook"], "spec.ipFamilyPolicy", "PreferDualStack")
	set(want["Certificate/sluice-webhook"], "spec.issuerRef", "{group: cert-manager.io, kind: ClusterIssuer, name: company}")
	for _, name := range []string{"Issuer/sluice", "Issuer/sluice-self-signed", "Certificate/sluice-ca", "RoleBinding/sluice-authentication-reader"} {
		if want[name] == nil {
			t.Errorf("%s is missing with our own values too", name)
		}
		delete(want, name)
	}
	s.equal("the objects", got, want)
	s.equal("the image", container["image"], "sluice:dev")

	notes := s.run(`helm install any "$ROOT/manifests/chart" --dry-run=client --values "$TESTDATA/kueue-values.yaml" | sed -n '/^NOTES:/,$p'`)
	if !strings.Contains(notes, "controllerManager.manager.image.repository: it names Kueue's image") {
		t.Errorf("the notes do not name the image:\n%s", notes)
	}
}

func TestKueuesValuesThatAskForNothingChangeNothing(t *testing.T) {
	s := newShell(t, "helm")
	s.write("empty.yaml", `{nameOverride: "", certManager: null, controllerManager: {strategy: {}, tolerations: [], manager: {priorityClassName: null, logLevel: 2}}}`)
	s.equal("the objects", s.objects(template+`--values empty.yaml`), s.objects(template))
	if s.objects(template + `--set controllerManager.podDisruptionBudget.enabled=false`)["PodDisruptionBudget/sluice"] != nil {
		t.Error("the PodDisruptionBudget cannot be turned off")
	}
}

func TestAKeyOfTheConfigurationThatAFlagOverridesIsNamed(t *testing.T) {
	s := newShell(t, "helm")
	s.write("config.yaml", `{webhook: {port: 10250}, metrics: {bindAddress: ":9000"}, health: {healthProbeBindAddress: ":8081"}, leaderElection: {leaderElect: false}}`)
	deployment := s.objects(template + `--set-file managerConfig.controllerManagerConfigYaml=config.yaml --set webhookPort=10250`)["Deployment/sluice"]
	s.equal("what has no effect", takeAnnotation(deployment, "sluice.dev/unused-values", "metadata"), "leaderElection.leaderElect in managerConfig, metrics.bindAddress in managerConfig")
}

func TestKueuesValuesAreRefusedByName(t *testing.T) {
	s := newShell(t, "helm")
	for values, text := range map[string]string{
		"replicas=3,controllerManager.replicas=1":                                   "replicas and Kueue's controllerManager.replicas set the same thing",
		"hostNetwork=true,controllerManager.hostNetwork=false":                      "hostNetwork and Kueue's controllerManager.hostNetwork",
		"resources.limits.cpu=1,controllerManager.manager.resources.requests.cpu=1": "resources and Kueue's controllerManager.manager.resources",
		"extraArgs={--v=3},controllerManager.manager.logLevel=4":                    "--v in extraArgs and Kueue's controllerManager.manager.logLevel",
		"controllerManager.affinity.nodeAffinity=any":                               "affinity",
		"controllerManager.replicas=many":                                           "replicas",
		"controllerManager.featureGates[0].name=PriorityBoost":                      "enabled",
	} {
		s.wantRefusal(template+`--set '`+values+`'`, text)
	}
}

func TestTheDocsListEachOfKueuesValues(t *testing.T) {
	s := newShell(t)
	var values []struct{ Path string }
	s.decode(`cat "$ROOT/manifests/chart/files/kueue-values.yaml"`, &values)
	section := s.run(`sed -n '/^### A values file for Kueue/,/^## /p' "$ROOT/docs/install.md"`)
	for _, value := range values {
		// The page may name a value by its end, or by its group.
		keys := strings.Split(value.Path, ".")
		if !slices.ContainsFunc(keys[max(0, len(keys)-2):], func(key string) bool { return strings.Contains(section, key+"`") }) {
			t.Errorf("docs/install.md does not list %s", value.Path)
		}
	}
}
