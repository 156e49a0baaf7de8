package multicluster

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// planted stands for a credential, wherever in a kubeconfig one may be.
const planted = "hush-hush-0123456789"

// kubeconfigOf returns a kubeconfig whose current cluster and user have those fields.
func kubeconfigOf(cluster, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {%s}}]
users:
- {name: a, user: {%s}}
`, cluster, user)
}

func setKubeconfig(e *harness.Env, name string, kubeconfig []byte) {
	e.T.Helper()
	harness.Update(e, e.Kube.CoreV1().Secrets(cluster.Namespace), name, func(secret *corev1.Secret) { secret.Data["kubeconfig"] = kubeconfig })
}

func createCluster(e *harness.Env, short string, source kueue.ClusterSource) string {
	e.T.Helper()
	name := e.Name(short)
	harness.Create(e, e.Kueue.MultiKueueClusters(), &kueue.MultiKueueCluster{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.MultiKueueClusterSpec{ClusterSource: source},
	})
	e.T.Cleanup(func() { harness.Delete(e, e.Kueue.MultiKueueClusters(), name) })
	return name
}

func located(kind kueue.LocationType, location string) kueue.ClusterSource {
	return kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{LocationType: kind, Location: location}}
}

// wantUntold fails if the manager's log, events or conditions have one of the secrets.
func wantUntold(e *harness.Env, operator *cluster.Operator, secrets ...string) {
	e.T.Helper()
	e.Settle()
	log, err := os.ReadFile(operator.LogPath())
	e.Must(err)
	stored, err := e.Cluster.Kubectl(e.Ctx, "get", "events,multikueueclusters,admissionchecks", "--all-namespaces", "--output=json")
	e.Must(err)
	for _, secret := range secrets {
		for where, text := range map[string]string{"the log": string(log), "an event or a status": stored} {
			if strings.Contains(text, secret) {
				e.T.Errorf("%s has %q", where, secret)
			}
		}
	}
}

// Every address here is that of the test's own proxy, which counts connections.
func TestAnUnsafeKubeconfigIsRefusedBeforeAnyConnection(t *testing.T) {
	e := fleet.Parallel(t)
	link := e.Workers[0].Link
	dir := t.TempDir()
	file, ran := filepath.Join(dir, "file"), filepath.Join(dir, "ran")
	e.Must(os.WriteFile(file, []byte(planted), 0o600))
	address := strings.TrimPrefix(link.URL, "https://")
	server, token := "server: '"+link.URL+"'", "token: "+planted
	encoded := base64.StdEncoding.EncodeToString([]byte("-----BEGIN " + planted + "-----\nAAAA\n-----END " + planted + "-----\n"))
	cases := []struct{ kubeconfig, cause string }{
		{kubeconfigOf(server, "exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: /usr/bin/touch, args: ["+ran+"]}"), "exec would"},
		{kubeconfigOf(server, token) + "- {name: " + planted + ", user: {tokenFile: " + file + "}}", "tokenFile names a file"},
		{kubeconfigOf(server, "auth-provider: {name: oidc, config: {id-token: "+planted+"}}"), "auth-provider"},
		{kubeconfigOf(server, "tokenFile: "+file), "tokenFile names a file"},
		{kubeconfigOf(server, token+", client-certificate: "+file), "client-certificate names a file"},
		{kubeconfigOf(server, token+", client-key: "+file), "client-key names a file"},
		{kubeconfigOf(server+", certificate-authority: "+file, token), "certificate-authority names a file"},
		{kubeconfigOf(server, "username: a, password: "+planted), "password"},
		{kubeconfigOf(server+", insecure-skip-tls-verify: true", token), "insecure-skip-tls-verify"},
		{kubeconfigOf(server+", proxy-url: 'ftp://a:"+planted+"@"+address+"'", token), "proxy-url"},
		{kubeconfigOf("server: 'http://"+address+"'", token), "plain HTTP"},
		{kubeconfigOf("server: 'https://a:"+planted+"@"+address+"'", token), "no user name, password"},
		{kubeconfigOf("server: '"+link.URL+"?token="+planted+"'", token), "query"},
		{kubeconfigOf("server: '"+link.URL+planted+"'", token), "not a URL"},
		{kubeconfigOf("", token), "server is empty"},
		{kubeconfigOf(server, ""), "neither token nor"},
		{kubeconfigOf(server, `token: "`+planted+`\n"`), "line break"},
		{kubeconfigOf(server, "client-certificate-data: "+encoded+", client-key-data: "+encoded), "not a PEM certificate and its key"},
		{kubeconfigOf(server+", certificate-authority-data: "+encoded, token), "holds no PEM certificate"},
		{strings.Replace(kubeconfigOf(server, token), "current-context: a", "current-context: "+planted, 1), "current-context"},
		{strings.Replace(kubeconfigOf(server, token), "user: a", "user: "+planted, 1), "is missing"},
		{kubeconfigOf(server, "token: *"+planted), "does not parse"},
		{kubeconfigOf(server, token) + "- {name: a, user: {" + token + "}}", "does not parse"},
		{kubeconfigOf(server, token) + "# " + strings.Repeat("a", 256<<10), "larger than 256 KiB"},
	}
	name := func(i int) string { return e.Name(fmt.Sprint(i)) }
	for i, c := range cases {
		e.Register(name(i), []byte(c.kubeconfig))
	}
	for i, c := range cases {
		e.WantCluster(name(i), "InsecureKubeConfig", c.cause)
	}
	wantUntold(e.Env, e.Cluster.Operators()[0], planted)
	if _, ever := link.Connections(); ever > 0 {
		t.Errorf("%d connections came", ever)
	}
	if _, err := os.Stat(ran); err == nil {
		t.Error("the program of a kubeconfig was run")
	}

	// A good one does connect there, and a bad one then ends that.
	setKubeconfig(e.Env, name(0), e.Workers[0].Kubeconfig())
	e.WantCluster(name(0), "Active", "")
	wantConnections(e.Env, link, true)
	setKubeconfig(e.Env, name(0), []byte(cases[0].kubeconfig))
	e.WantCluster(name(0), "InsecureKubeConfig", cases[0].cause)
	wantConnections(e.Env, link, false)
	for i := range cases {
		harness.Delete(e.Env, e.Kueue.MultiKueueClusters(), name(i))
	}
}

func wantConnections(e *harness.Env, link *cluster.Proxy, some bool) {
	e.T.Helper()
	e.Eventually("connections to be open, or not", func() error {
		open, _ := link.Connections()
		return harness.Differ(open > 0, some)
	})
}

func TestAKubeconfigThatCannotBeReadIsNamed(t *testing.T) {
	e := fleet.Parallel(t)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: e.Name("secret")}, Data: map[string][]byte{"kubeconfig": e.Workers[0].Kubeconfig()}}
	harness.Create(e.Env, e.Kube.CoreV1().Secrets(e.Namespace), secret)
	e.WantCluster(createCluster(e.Env, "elsewhere", located(kueue.LocationSecret, e.Namespace+"/"+secret.Name)), "BadKubeConfig", "name of a Secret in namespace sluice-system")
	e.WantCluster(createCluster(e.Env, "profile", kueue.ClusterSource{ClusterProfileRef: &kueue.ClusterProfileRef{Name: "a"}}),
		"MultiKueueClusterProfileFeatureDisabled", "needs the feature gate MultiKueueClusterProfile")

	name, secrets := createCluster(e.Env, "late", located(kueue.LocationSecret, secret.Name)), e.Kube.CoreV1().Secrets(cluster.Namespace)
	e.WantCluster(name, "BadKubeConfig", "sluice-system/"+secret.Name+" does not exist")
	harness.Create(e.Env, secrets, &corev1.Secret{ObjectMeta: secret.ObjectMeta, Data: map[string][]byte{"config": {1}}})
	e.WantCluster(name, "BadKubeConfig", `key "kubeconfig"`)
	setKubeconfig(e.Env, secret.Name, secret.Data["kubeconfig"])
	e.WantCluster(name, "Active", "")
	harness.Delete(e.Env, secrets, secret.Name)
	e.WantCluster(name, "BadKubeConfig", "does not exist")
	wantConnections(e.Env, e.Workers[0].Link, false)
}

// mockServer returns a kubeconfig for a loopback server of the test's own.
func mockServer(t *testing.T, handle http.HandlerFunc) []byte {
	server := httptest.NewTLSServer(handle)
	t.Cleanup(func() {
		_ = server.Config.Close() // Unlike server.Close, it waits for no watch.
	})
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return []byte(kubeconfigOf("server: '"+server.URL+"', certificate-authority-data: "+ca, "token: "+planted))
}

// One restart serves three ends: it sets the folder, turns the log all the way up, and must write nothing.
func TestFilesAreConfinedAndTheFullestLogHasNoCredential(t *testing.T) {
	e, manager := fleet.Serial(t)
	good, spare := e.Workers[0], e.Workers[1]
	kubeconfig := good.Kubeconfig()
	e.Register(good.ClusterName, kubeconfig)
	e.Register(e.Name("quoting"), mockServer(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "no use for "+r.Header.Get("Authorization"), http.StatusBadRequest)
	}))
	e.Register(e.Name("redirecting"), mockServer(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, spare.Link.URL, http.StatusTemporaryRedirect)
	}))
	e.WantCluster(good.ClusterName, "Active", "")
	e.WantCluster(e.Name("quoting"), "ClientConnectionFailed", "status 400")
	e.WantCluster(e.Name("redirecting"), "ClientConnectionFailed", "redirect")
	before := harness.Get(e.Env, e.Kueue.MultiKueueClusters(), good.ClusterName)

	outside := t.TempDir()
	dir := filepath.Join(outside, "kubeconfigs")
	// This is how a kubelet lays out a mounted Secret, and replaces it.
	mount := func(version string, content []byte) {
		e.Must(os.MkdirAll(filepath.Join(dir, version), 0o700))
		e.Must(os.WriteFile(filepath.Join(dir, version, "worker"), content, 0o600))
		e.Must(os.Symlink(version, filepath.Join(dir, "..next")))
		e.Must(os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
	}
	mount("..1", []byte(planted))
	e.Must(os.Symlink("..data/worker", filepath.Join(dir, "worker")))
	e.Must(os.WriteFile(dir+"-other", spare.Kubeconfig(), 0o600))
	e.Must(os.Symlink("../kubeconfigs-other", filepath.Join(dir, "link")))
	e.Must(syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	operator := manager.Restart(cluster.OperatorOptions{Config: managerConfig, Flags: []string{"--v=10", "--worker-kubeconfig-dir=" + dir}})

	for i, c := range [][2]string{
		{dir + "-other", "absolute path below"},
		{dir + "/../kubeconfigs-other", "absolute path below"},
		{"worker", "absolute path below"},
		{dir + "/link", "escapes"},
		{dir + "/pipe", "not a regular file"},
		{dir + "/absent", "no such file"},
	} {
		e.WantCluster(createCluster(e.Env, fmt.Sprint(i), located(kueue.LocationPath, c[0])), "BadKubeConfig", c[1])
	}
	mounted := createCluster(e.Env, "mounted", located(kueue.LocationPath, filepath.Join(dir, "worker")))
	e.WantCluster(mounted, "InsecureKubeConfig", "does not parse")
	mount("..2", kubeconfig)
	e.WantCluster(mounted, "Active", "")

	parsed, err := clientcmd.Load(kubeconfig)
	e.Must(err)
	// The last two would be in a logged Secret: a hex dump has lines of 16 bytes, and JSON has base64.
	wantUntold(e.Env, operator, planted, parsed.AuthInfos["worker"].Token, "|k8s.....v1..Sec", base64.StdEncoding.EncodeToString(kubeconfig)[:64])
	if _, ever := spare.Link.Connections(); ever > 0 {
		t.Errorf("%d connections came by a redirect or from a file outside the folder", ever)
	}
	e.Must(harness.Differ(harness.Get(e.Env, e.Kueue.MultiKueueClusters(), good.ClusterName), before))
	harness.Delete(e.Env, e.Kueue.MultiKueueClusters(), e.Name("quoting"))
	harness.Delete(e.Env, e.Kueue.MultiKueueClusters(), e.Name("redirecting"))
}

// tunnelTo returns the address of a loopback proxy that leads only to one server, and counts its tunnels.
func tunnelTo(t *testing.T, server string, tunnels *atomic.Int32) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		there, err := net.Dial("tcp", strings.TrimPrefix(server, "https://"))
		if err != nil {
			return
		}
		defer func() { _ = there.Close() }()
		here, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = here.Close() }()
		tunnels.Add(1)
		fmt.Fprint(here, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(here, there) }()
		_, _ = io.Copy(there, here)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestAKubeconfigMayUseAProxyImpersonateAndHaveOtherEntries(t *testing.T) {
	e := fleet.Parallel(t)
	w := e.Workers[0]
	narrow, grant := narrowAccount(w)
	grant(allowing("impersonate", "", "serviceaccounts"))
	file, err := clientcmd.Load(narrow)
	e.Must(err)
	var tunnels atomic.Int32
	ran := filepath.Join(t.TempDir(), "ran")
	file.Clusters["worker"].ProxyURL = tunnelTo(t, w.Link.URL, &tunnels)
	file.AuthInfos["worker"].Impersonate = "system:serviceaccount:" + cluster.Namespace + ":" + cluster.ManagerAccount
	file.AuthInfos["unused"] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{Command: "touch", Args: []string{ran}}}
	kubeconfig, err := clientcmd.Write(*file)
	e.Must(err)
	e.Register(w.ClusterName, kubeconfig)
	e.WantCluster(w.ClusterName, "Active", "")
	e.Must(harness.Differ(tunnels.Load() > 0, true))
	if _, err := os.Stat(ran); err == nil {
		t.Error("the program of a kubeconfig was run")
	}
}
