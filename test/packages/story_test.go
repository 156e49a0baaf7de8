package packages

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice/sluice/test/cluster"
)

// This file has the steps that every way of installing goes through.

// unpack puts the plugin of the archive in ./bin, and beside it the operator of the image that a Deployment names.
func (s *shell) unpack(namespace string) {
	s.Helper()
	s.run(`tar -xzf "$ARCHIVE" -C bin
		image=$(kubectl -n ` + namespace + ` get deployment sluice -o jsonpath='{.spec.template.spec.containers[0].image}')
		[[ $image == "$IMAGE:$VERSION" ]]
		mkdir image; "$CRANE" export --platform "linux/$ARCH" "$image" - | tar -x -C image`)
	if runtime.GOOS == "linux" { // Elsewhere the archive's operator stands in.
		s.run(`mv image/sluice bin/sluice`)
	}
}

// awaitKinds waits until the CRDs that were just applied are served.
func (s *shell) awaitKinds(resources string) {
	s.Helper()
	s.await(`kubectl wait --for=condition=Established crd --all --timeout=0; kubectl get `+resources, "")
}

// startOperator runs ./bin/sluice as the installed Deployment describes.
func (s *shell) startOperator(namespace string) *cluster.Operator {
	s.Helper()
	s.awaitKinds("clusterqueues,localqueues,resourceflavors,multikueueclusters,workloads")
	operator, err := controlPlane.StartOperator(s.Context(), cluster.OperatorOptions{Program: s.path("bin/sluice"), Namespace: namespace})
	s.must(err)
	s.Cleanup(operator.Kill)
	return operator
}

func (s *shell) submit(job, command string) {
	s.Helper()
	s.run(`sed 's/NAME/` + job + `/; s/COMMAND/` + command + `/' "$TESTDATA/job.yaml" | kubectl create -f -`)
}

func (s *shell) awaitJob(job, state string) {
	s.Helper()
	s.run(`kubectl -n team wait --timeout=2m --for=` + state + ` job/` + job)
}

const (
	running  = `jsonpath={.status.ready}=1`
	complete = `condition=Complete`
)

// takeTurns queues three Jobs where one fits. It leaves "first" running and "third" waiting.
func (s *shell) takeTurns() {
	s.Helper()
	s.run(`kubectl apply -f "$TESTDATA/queue.yaml"`)
	s.submit("first", "serve")
	s.awaitJob("first", running)
	s.submit("second", `sleep, "1"`)
	s.await(`kubectl -n team get workloads -o yaml`, `too\s+little\s+cpu`)
	s.want(`kubectl -n team get job second -o jsonpath={.spec.suspend}`, "true")
	s.run(`kubectl sluice hold -n team job/first`)
	s.awaitJob("second", complete)
	s.run(`kubectl sluice release -n team job/first`)
	s.awaitJob("first", running)
	s.submit("third", `sleep, "1"`)
	s.await(`kubectl -n team get workloads -o name`, "third")
}

// wantNoChange runs again while no operator could repair what it breaks, and compares the objects that get lists.
func (s *shell) wantNoChange(get string, again ...string) {
	s.Helper()
	installed := func() []unstructured.Unstructured {
		var list unstructured.UnstructuredList
		s.decode(get+" -o json", &list)
		for i := range list.Items {
			// Other controllers write these, whenever they like.
			list.Items[i].SetResourceVersion("")
			delete(list.Items[i].Object, "status")
		}
		return list.Items
	}
	before := installed()
	for _, text := range []string{"caBundle", ".added.sluice.dev"} {
		if !strings.Contains(fmt.Sprint(before), text) {
			s.Fatalf("the operator has not written %s, so nothing could be lost", text)
		}
	}
	for _, script := range again {
		s.run(script)
		if diff := cmp.Diff(before, installed()); diff != "" {
			s.Errorf("%s changed (-before +after):\n%s", script, diff)
		}
	}
}

// queuePod adds a pod that waits behind its gate. By then the operator has added its own webhook entries.
func (s *shell) queuePod() {
	s.Helper()
	s.await(`kubectl create --dry-run=server -f "$TESTDATA/pod.yaml" -o jsonpath={.spec.schedulingGates}`, "admission")
	s.await(`kubectl get validatingwebhookconfiguration sluice -o jsonpath={.webhooks[*].name}`, `pods\.added`)
	s.run(`kubectl create -f "$TESTDATA/pod.yaml"`)
	s.await(`kubectl -n team get workloads -o name`, "gated")
}

// editConfiguration edits the stored configuration, and returns the check that this edit is still there.
func (s *shell) editConfiguration(namespace string) (wantKept func()) {
	s.Helper()
	get := `kubectl -n ` + namespace + ` get configmap sluice-config -o yaml`
	s.await(get, "frameworks")
	s.run(get + ` | sed 's/kind: Configuration/kind: Configuration # edited/' | kubectl replace -f -`)
	return func() {
		s.Helper()
		s.want(get+` | grep -c '# edited'`, "1")
	}
}

// wantUninstalled checks that only the users' objects are left, and that the documented steps free and then delete them.
func (s *shell) wantUninstalled() {
	s.Helper()
	s.await(`kubectl get -A -l 'app.kubernetes.io/name=sluice,!sluice.dev/keep' -o name \
		deployments,services,configmaps,clusterroles,mutatingwebhookconfigurations,validatingwebhookconfigurations,flowschemas,apiservices`, "^$")
	s.want(`kubectl get clusterqueues,localqueues -A -o jsonpath={.items[*].metadata.name}`, "main main")
	s.want(`kubectl -n team get jobs first third -o jsonpath={.items[*].spec.suspend}`, "false true")
	const finalizers = `kubectl get workloads,clusterqueues,resourceflavors -A -o jsonpath={.items[*].metadata.finalizers}`
	s.await(finalizers, "resource-in-use")

	// The API server forgets the webhooks a moment after they are deleted, and the steps can be repeated.
	release := `cd "$ROOT"; ` + s.documented("Release what is still held")
	s.eventually(func() error { _, err := s.try(release); return err })
	s.awaitJob("third", complete)
	s.run(`kubectl -n team wait --timeout=2m --for=condition=Ready pod/gated`)
	s.want(finalizers, "")
	s.eventually(func() error { _, err := s.try(s.documented("Delete the queues too")); return err })
	s.want(`kubectl get crds -l app.kubernetes.io/name=sluice -o name`, "")
	s.run(`kubectl -n team delete jobs --all; kubectl -n team delete pods --all`)
}
