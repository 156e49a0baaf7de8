package multicluster

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

const profileCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterprofiles.multicluster.x-k8s.io}
spec:
  group: multicluster.x-k8s.io
  names: {kind: ClusterProfile, plural: clusterprofiles}
  scope: Namespaced
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

// The program notes how it was called, and prints the file "credential".
const profileSettings = `
featureGates: {MultiKueueClusterProfile: true}
multiKueue:
  clusterProfile:
    accessProviders:
    - name: cloud
      execConfig:
        apiVersion: client.authentication.k8s.io/v1
        command: /bin/sh
        args: [-c, 'echo "$# $EXTRA $KUBERNETES_EXEC_INFO" >> "$FOLDER/calls"; cat "$FOLDER/credential"']
        env: [{name: FOLDER, value: "%[1]s"}]
        provideClusterInfo: true
        interactiveMode: Never
    - {name: absent, execConfig: {apiVersion: client.authentication.k8s.io/v1beta1, command: "%[1]s/absent"}}
`

// profiled is the first worker of a fleet, which its manager knows only by a ClusterProfile.
type profiled struct {
	*harness.FleetEnv
	worker                *harness.Worker
	operator              *cluster.Operator
	folder, server, token string
}

func newProfiled(t *testing.T) profiled {
	e, manager := fleet.Serial(t)
	p := profiled{FleetEnv: e, worker: e.Workers[0], folder: t.TempDir()}
	kubeconfig, err := clientcmd.Load(p.worker.Kubeconfig())
	e.Must(err)
	p.token = kubeconfig.AuthInfos["worker"].Token
	p.server = "server: '" + p.worker.Link.URL + "', certificate-authority-data: " + base64.StdEncoding.EncodeToString(kubeconfig.Clusters["worker"].CertificateAuthorityData)
	p.operator = manager.Restart(cluster.OperatorOptions{Config: managerConfig, Amend: fmt.Sprintf(profileSettings, p.folder), Flags: []string{"--v=10"}})
	harness.Create(e.Env, e.Kueue.MultiKueueClusters(), &kueue.MultiKueueCluster{
		ObjectMeta: metav1.ObjectMeta{Name: p.worker.ClusterName},
		Spec:       kueue.MultiKueueClusterSpec{ClusterSource: kueue.ClusterSource{ClusterProfileRef: &kueue.ClusterProfileRef{Name: "east"}}},
	})
	t.Cleanup(p.deleteCRD)
	return p
}

func (p profiled) deleteCRD() {
	_, err := p.Cluster.Kubectl(p.Ctx, "delete", "crd", "clusterprofiles.multicluster.x-k8s.io", "--ignore-not-found")
	p.Must(err)
}

func (p profiled) publish(namespace, status string) {
	p.T.Helper()
	profile := new(unstructured.Unstructured)
	p.Must(yaml.Unmarshal([]byte("{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ClusterProfile, metadata: {name: east}, status: {"+status+"}}"), profile))
	profiles := dynamic.NewForConfigOrDie(p.Cluster.Config).Resource(schema.GroupVersionResource{Group: "multicluster.x-k8s.io", Version: "v1alpha1", Resource: "clusterprofiles"})
	p.Eventually("the ClusterProfile to be stored", func() error {
		_, err := profiles.Namespace(namespace).Apply(p.Ctx, "east", profile, metav1.ApplyOptions{FieldManager: "test"})
		return err
	})
}

func (p profiled) print(status string) {
	p.T.Helper()
	next := filepath.Join(p.folder, "next")
	p.Must(os.WriteFile(next, []byte(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {`+status+`}}`), 0o600))
	p.Must(os.Rename(next, filepath.Join(p.folder, "credential")))
}

func (p profiled) calls() []string {
	calls, _ := os.ReadFile(filepath.Join(p.folder, "calls")) // It does not exist before the first call.
	return strings.FieldsFunc(string(calls), func(r rune) bool { return r == '\n' })
}

func (p profiled) want(reason, text string) {
	p.T.Helper()
	p.WantCluster(p.worker.ClusterName, reason, text)
}

func offering(provider, cluster string) string {
	return "accessProviders: [{name: " + provider + ", cluster: {" + cluster + "}}]"
}

// Every address here is that of the test's own proxy, which counts connections.
func TestAClusterProfileSaysWhereAndTheConfigurationWhatIsRun(t *testing.T) {
	p := newProfiled(t)
	link := p.worker.Link
	plain := "'" + strings.Replace(link.URL, "https", "http", 1) + "'"
	p.print(`"token": "` + p.token + `"`)
	p.want("BadClusterProfile", "is not installed")
	install(p.Env, profileCRD)
	p.publish(p.Namespace, offering("cloud", p.server))
	p.want("BadClusterProfile", "sluice-system/east does not exist")
	for _, c := range [][3]string{
		{offering("other", p.server), "BadClusterProfile", "none of the configured ones: cloud, absent"},
		{offering("cloud", "server: "+plain), "BadRestConfig", "plain HTTP"},
		{offering("cloud", p.server+", proxy-url: "+plain), "BadRestConfig", "proxy-url"},
		{offering("cloud", "server: 1"), "BadRestConfig", "does not have the fields"},
		{offering("absent", p.server), "ClientConnectionFailed", `of access provider "absent" is not in the operator's container`},
	} {
		p.publish(cluster.Namespace, c[0])
		p.want(c[1], c[2])
	}
	if _, ever := link.Connections(); ever > 0 || len(p.calls()) > 0 {
		t.Fatalf("%d connections came, and the program was called with %q", ever, p.calls())
	}

	// The order of the configuration decides, and the older field counts too.
	good := offering("absent", p.server) + ", credentialProviders: [{name: cloud, cluster: {" + p.server + `, extensions: [
  {name: client.authentication.k8s.io/exec, extension: {clusterName: east-1}},
  {name: clusterprofiles.multicluster.x-k8s.io/exec/additional-args, extension: [a, b]},
  {name: clusterprofiles.multicluster.x-k8s.io/exec/additional-envs, extension: {EXTRA: a}}]}}]`
	p.publish(cluster.Namespace, good)
	p.want("Active", "")
	if call := p.calls()[0]; !strings.HasPrefix(call, "0  {") || !strings.Contains(call, link.URL) || !strings.Contains(call, `"config":{"clusterName":"east-1"}`) {
		t.Errorf("the program was called with %s", call)
	}
	p.publish(cluster.Namespace, good+", version: {kubernetes: v2}")
	jobs := managerEnv{p.FleetEnv, p.DispatchCheck("dispatch", p.worker.ClusterName)}
	p.Queue("main", "cpu=1", jobs.viaWorkers)
	p.worker.Queue("main", "cpu=1")
	p.Job("job", "main")
	jobs.wantRunningOn("job", 0)
	link.Cut()
	p.want("ClientConnectionFailed", "the connection breaks")
	link.Restore()
	p.want("Active", "")
	// Neither the rest of the status nor a failed link has made the program run again.
	p.Must(harness.Differ(len(p.calls()), 1))

	p.deleteCRD()
	p.want("BadClusterProfile", "is not installed")
	wantConnections(p.Env, link, false)
	install(p.Env, profileCRD)
	p.publish(cluster.Namespace, good)
	p.want("Active", "")
	p.Must(harness.Differ(jobs.wantRunningOn("job", 0).Status.SchedulingStats, nil))
	wantUntold(p.Env, p.operator, p.token)
}

func TestATokenIsRenewedOnTheSameLinkAndReplacedOnceRefused(t *testing.T) {
	p := newProfiled(t)
	install(p.Env, profileCRD)
	p.publish(cluster.Namespace, offering("cloud", p.server))
	p.want("ClientConnectionFailed", "ends with exit status 1")
	p.print(`"token": "` + p.token + `", "expirationTimestamp": "` + time.Now().Add(time.Second).Format(time.RFC3339) + `"`)
	p.want("Active", "")
	before := harness.Get(p.Env, p.Kueue.MultiKueueClusters(), p.worker.ClusterName)
	_, connections := p.worker.Link.Connections()
	wantMoreCalls := func() {
		t.Helper()
		calls := len(p.calls())
		p.Eventually("two more calls", func() error { return harness.Differ(len(p.calls()) >= calls+2, true) })
	}
	wantMoreCalls()
	// The token that the worker still accepts stays in use while the program fails.
	p.print("")
	wantMoreCalls()
	_, since := p.worker.Link.Connections()
	p.Must(harness.Differ(since, connections))
	p.Must(harness.Differ(harness.Get(p.Env, p.Kueue.MultiKueueClusters(), p.worker.ClusterName), before))

	p.print(`"token": "` + planted + `"`)
	p.want("ClientConnectionFailed", "does not accept the credential")
	p.print(`"token": "` + p.token + `"`)
	p.want("Active", "")
	wantUntold(p.Env, p.operator, p.token, planted)
}
