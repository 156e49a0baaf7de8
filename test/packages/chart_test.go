package packages

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	template    = `helm template any "$ROOT/manifests/chart" `
	everyOption = "enableV1beta1Workloads=true,enableVisibility=true,enablePrometheus=true,enableCertManager=true"
)

// objects returns what a script prints, by kind and name.
func (s *shell) objects(script string) map[string]map[string]any {
	s.Helper()
	objects := map[string]map[string]any{}
	for stream := yaml.NewYAMLToJSONDecoder(strings.NewReader(s.run(script))); ; {
		var object unstructured.Unstructured
		err := stream.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		s.must(err)
		if object.Object != nil {
			objects[object.GetKind()+"/"+object.GetName()] = object.Object
		}
	}
}

// takeAnnotation removes an annotation from the metadata at a path, and returns it.
func takeAnnotation(object map[string]any, key string, metadata ...string) any {
	path := append(metadata, "annotations")
	annotations, _, _ := unstructured.NestedMap(object, path...)
	unstructured.RemoveNestedField(object, append(path, key)...)
	if len(annotations) == 1 {
		unstructured.RemoveNestedField(object, path...)
	}
	return annotations[key]
}

func TestTheChartRendersWhatKustomizeDoes(t *testing.T) {
	for values, kustomization := range map[string]string{
		"crds.enabled=true":           "resources: [base]",
		"enablePrometheus=true":       "resources: [base, monitoring]",
		"enableCertManager=true":      "{resources: [base], components: [cert-manager]}",
		"hostNetwork=true":            "{resources: [base], components: [host-network]}",
		"enableVisibility=true":       "resources: [visibility]",
		"enableV1beta1Workloads=true": "resources: [v1beta1-workloads]",
		everyOption:                   "{resources: [v1beta1-workloads, visibility/api, monitoring], components: [cert-manager]}",
	} {
		t.Run(values, func(t *testing.T) {
			s := newShell(t, "helm", "kubectl")
			s.run(`cp -R "$ROOT/manifests" .`)
			s.write("manifests/kustomization.yaml", kustomization)
			want := s.objects(`kubectl kustomize manifests | sed 's/sluice-system/elsewhere/g'`)
			got := s.objects(template + `--namespace elsewhere --set ` + values)

			// These are all the differences.
			delete(want, "Namespace/elsewhere")
			delete(want, "ConfigMap/sluice-config") // Without a cluster to ask, Helm leaves it to the operator.
			takeAnnotation(got["Deployment/sluice"], "sluice.dev/config-checksum", "spec", "template", "metadata")
			for name, object := range got {
				if object["kind"] == "CustomResourceDefinition" {
					s.equal(name, takeAnnotation(object, "helm.sh/resource-policy", "metadata"), "keep")
				}
			}
			s.equal("the objects", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
			for name := range want {
				s.equal(name, got[name], want[name])
			}
		})
	}
}

func TestEveryValueReachesItsObject(t *testing.T) {
	s := newShell(t, "helm")
	s.run(`helm lint --strict "$ROOT/manifests/chart" --values "$TESTDATA/values.yaml"`)
	var presets, values map[string]any
	s.decode(`cat "$ROOT/manifests/chart/values.yaml"`, &presets)
	s.decode(`cat "$TESTDATA/values.yaml"`, &values)
	for name := range presets {
		s.run("grep -q '`" + name + "[`.]' \"$ROOT/docs/install.md\"")
		if _, tested := values[name]; !tested && !strings.HasPrefix(name, "enable") {
			t.Errorf("testdata/values.yaml does not set %s", name)
		}
	}

	usual, changed := s.objects(template), s.objects(template+`--values "$TESTDATA/values.yaml"`)
	var want, got appsv1.Deployment
	s.must(runtime.DefaultUnstructuredConverter.FromUnstructured(usual["Deployment/sluice"], &want))
	s.must(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(changed["Deployment/sluice"], &got, true))
	const checksum = "sluice.dev/config-checksum"
	if got.Spec.Template.Annotations[checksum] == want.Spec.Template.Annotations[checksum] {
		t.Error("a new configuration does not restart the operator")
	}
	want.Spec.Replicas = new(int32(0))
	want.Spec.Template.Labels["team"] = "true"
	want.Spec.Template.Annotations = map[string]string{"note": "1", checksum: got.Spec.Template.Annotations[checksum]}
	pod, container := &want.Spec.Template.Spec, &want.Spec.Template.Spec.Containers[0]
	pod.ImagePullSecrets, pod.PriorityClassName, pod.NodeSelector["pool"] = []corev1.LocalObjectReference{{Name: "login"}}, "urgent", "system"
	pod.Tolerations, pod.Affinity, pod.TopologySpreadConstraints = []corev1.Toleration{{Key: "system"}}, &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}, nil
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "more"})
	container.Image, container.ImagePullPolicy, container.Resources.Requests = "example.com/mine:1.10", corev1.PullAlways, nil
	for i, port := range []int32{10250, 18443, 18081} {
		old := fmt.Sprint("=:", container.Ports[i].ContainerPort)
		arg := slices.IndexFunc(container.Args, func(arg string) bool { return strings.HasSuffix(arg, old) })
		container.Args[arg], container.Ports[i].ContainerPort = strings.Replace(container.Args[arg], old, fmt.Sprint("=:", port), 1), port
	}
	container.Args = append(container.Args, "--v=4")
	container.Env = append(container.Env, corev1.EnvVar{Name: "GOGC", Value: "50"})
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "more", MountPath: "/more"})
	s.equal("the Deployment", got, want)

	s.equal("the configuration", changed["ConfigMap/sluice-config"]["data"],
		map[string]any{"config.yaml": values["managerConfig"].(map[string]any)["controllerManagerConfigYaml"]})
	s.equal("who finds the pods", changed["RoleBinding/sluice-prometheus"]["subjects"],
		[]any{map[string]any{"kind": "ServiceAccount", "name": "scraper", "namespace": "observability"}})
	for _, name := range []string{"ServiceMonitor/sluice", "PrometheusRule/sluice"} {
		s.equal(name, (&unstructured.Unstructured{Object: changed[name]}).GetLabels()["release"], "stack")
	}
	for name, object := range changed {
		if object["kind"] == "CustomResourceDefinition" {
			t.Errorf("%s is there with crds.enabled=false", name)
		}
	}

	s.wantRefusal(template+`--set replicaCount=1`, "replicaCount")
	s.wantRefusal(template+`--set image.name=mine`, "name")
}

// wantCalledBack checks that the API server reaches the operator to convert a kind, and for the pending workloads.
func (s *shell) wantCalledBack(kind string) {
	s.Helper()
	s.await(`kubectl get -n team `+kind+`.v1beta1.kueue.x-k8s.io -o jsonpath={.items[0].apiVersion}`, "v1beta1")
	s.await(`kubectl get --raw /apis/visibility.kueue.x-k8s.io/v1beta2/clusterqueues/main/pendingworkloads`, "third")
}

// The release goes through its whole life, since each step needs the one before. Its namespace looks like a number.
func TestARelease(t *testing.T) {
	const (
		namespace = "007"
		release   = ` odd.queue-9 --namespace 007 `
		values    = ` --set enablePrometheus=true,enableVisibility=true`
		upgrade   = `helm upgrade` + release + `"$CHART"` + values
	)
	s := newAdministrator(t, "helm", "prometheus")
	s.run(`kubectl apply -f "$TESTDATA/neighbours.yaml"`)
	s.awaitKinds("servicemonitors,prometheusrules,issuers,certificates")
	s.run(`tar -xzf "$CHART"
		sed -i.bak 's/- topo$/- older/' sluice/templates/customresourcedefinition/topologies.*.yaml; rm sluice/templates/*/*.bak
		helm install` + release + `./sluice --create-namespace --wait` + values)
	s.must(controlPlane.AddEndpoint(t.Context(), namespace))
	s.unpack(namespace)
	operator := s.startOperator(namespace)
	s.takeTurns()
	s.queuePod()

	s.wantCalledBack("clusterqueues")

	const shortNames = `kubectl get crd topologies.kueue.x-k8s.io -o jsonpath={.spec.names.shortNames[*]}`
	s.want(shortNames, "older")
	wantConfiguration := s.editConfiguration(namespace)
	s.run(upgrade)
	wantConfiguration()
	s.want(shortNames, "topo")

	for _, resource := range []string{"pods", "services", "endpoints", "endpointslices.discovery.k8s.io"} {
		s.want(`kubectl auth can-i watch `+resource+` -n 007 --as system:serviceaccount:monitoring:prometheus-k8s`, "yes")
	}
	s.run(`kubectl apply -f "$TESTDATA/budget.yaml"`)
	prometheus := s.startPrometheus(namespace, operator)
	prometheus.wantDashboard()
	prometheus.wantAlerts("SluiceWorkerLost")
	s.run(`kubectl delete -f "$TESTDATA/budget.yaml"`)
	operator.Kill()
	prometheus.wantAlerts("SluiceNoLeader")
	prometheus.stop()

	// Helm 3 has only the second way to apply.
	s.wantNoChange(`helm get manifest`+release+`| kubectl get -f -`, upgrade, upgrade+` --server-side=false`)
	s.run(`helm uninstall` + release)

	s.run(`helm install` + release + `"$CHART" --set ` + everyOption)
	s.playCertManager(namespace)
	operator = s.startOperator(namespace)
	s.submit("fourth", "serve")
	s.await(`kubectl -n team get workloads -o name`, "fourth")
	s.wantCalledBack("workloads")
	s.want(`kubectl -n 007 get secret sluice-webhook-cert -o jsonpath='{.data.tls\.crt}' | base64 -d | cmp - tls.crt`, "")
	operator.Kill()

	s.run(`helm uninstall` + release)
	s.wantUninstalled()
}
