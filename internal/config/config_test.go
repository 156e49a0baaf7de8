package config

import (
	"bytes"
	"crypto/tls"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

const header = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"

// tryLoad loads a file with that text, or none if it is empty.
func tryLoad(t *testing.T, text string, args ...string) (*Settings, error) {
	t.Helper()
	if text != "" {
		path := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, "--config="+path)
	}
	built := Built{Frameworks: []string{"batch/job", "pod", "ray.io/rayjob"}, GroupKinds: []string{"Job.batch", "Workload.kueue.x-k8s.io"}}
	return Load(args, flag.NewFlagSet("", flag.ContinueOnError), built)
}

func load(t *testing.T, text string, args ...string) *Settings {
	t.Helper()
	s, err := tryLoad(t, text, args...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func printed(t *testing.T, s *Settings) string {
	t.Helper()
	var out bytes.Buffer
	if err := s.Print(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func tree(t *testing.T, text string) (decoded map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

// expect checks the top-level keys that want has against the effective configuration.
func expect(t *testing.T, s *Settings, want string) {
	t.Helper()
	got := tree(t, printed(t, s))
	for key, value := range tree(t, want) {
		if diff := cmp.Diff(value, got[key]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", key, diff)
		}
	}
}

func expectNotices(t *testing.T, s *Settings, want ...string) {
	t.Helper()
	var got []string
	for _, notice := range s.Notices {
		got = append(got, notice.Key)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("notices (-want +got):\n%s", diff)
	}
}

func TestDefaults(t *testing.T) {
	for name, text := range map[string]string{
		"no file":        "",
		"no keys":        header,
		"empty sections": header + "webhook:\nmetrics: {}\nwaitForPodsReady: {timeout: 0s}\nintegrations: {frameworks: []}\nfairSharing:\nfeatureGates:\n",
		"empty values":   header + "namespace: ''\ninternalCertManagement: {webhookSecretName: ''}\ncontroller: {cacheSyncTimeout: null}\n",
	} {
		t.Run(name, func(t *testing.T) {
			s := load(t, text)
			expectNotices(t, s)
			expect(t, s, `
namespace: sluice-system
webhook: {port: 9443}
internalCertManagement: {enable: true, webhookServiceName: sluice-webhook, webhookSecretName: sluice-webhook-cert}
tls: {minVersion: VersionTLS12}
metrics: {bindAddress: ":8443", enableClusterQueueResources: false, localQueueMetrics: {enable: true}}
health: {healthProbeBindAddress: ":8081", readinessEndpointName: /readyz, livenessEndpointName: /healthz}
pprofBindAddress: "0"
leaderElection: {leaderElect: true, leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 2s, resourceLock: leases, resourceName: sluice, resourceNamespace: sluice-system}
clientConnection: {qps: 300, burst: 500}
controller: {cacheSyncTimeout: 2m0s, groupKindConcurrency: {Job.batch: 8, Workload.kueue.x-k8s.io: 8}}
integrations: {frameworks: [batch/job]}
manageJobsWithoutQueueName: false
managedJobsNamespaceSelector: null
resources: {quotaCheckStrategy: BlockUndeclared}
fairSharing: null
admissionFairSharing: null
objectRetentionPolicies: null
waitForPodsReady: {timeout: 30m0s, recoveryTimeout: 30m0s, blockAdmission: false, requeuingStrategy: {timestamp: Eviction, backoffBaseSeconds: 60, backoffMaxSeconds: 3600}}
`)
		})
	}
}

func TestDefaultsInsideSections(t *testing.T) {
	s := load(t, header+`
namespace: ours
internalCertManagement: {enable: false}
health: {readinessEndpointName: ready}
waitForPodsReady: {timeout: 5m}
admissionFairSharing: {usageHalfLifeTime: 1h}
resources: {transformations: [{input: a, outputs: {b: 4}}]}
`)
	expectNotices(t, s)
	expect(t, s, `
webhook: {port: 9443, certDir: /tmp/k8s-webhook-server/serving-certs}
health: {healthProbeBindAddress: ":8081", readinessEndpointName: /ready, livenessEndpointName: /healthz}
waitForPodsReady: {timeout: 5m0s, recoveryTimeout: 5m0s, blockAdmission: false, requeuingStrategy: {timestamp: Eviction, backoffBaseSeconds: 60, backoffMaxSeconds: 3600}}
admissionFairSharing: {usageHalfLifeTime: 1h0m0s, usageSamplingInterval: 5m0s}
resources: {quotaCheckStrategy: BlockUndeclared, transformations: [{input: a, strategy: Retain, outputs: {b: "4"}}]}
`)
	if got := s.LeaderElection.ResourceNamespace; got != "ours" {
		t.Errorf("the Lease is in namespace %q, want the operator's", got)
	}
}

func TestEveryValueOfAFileIsKept(t *testing.T) {
	text := readText(t, "testdata/tuned.yaml")
	for name, saved := range map[string]string{
		"clean":                   text,
		"saved on Windows":        "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"between document marks":  "---\n" + text + "---\n# The end.\n",
		"printed by check-config": printed(t, load(t, text)),
	} {
		t.Run(name, func(t *testing.T) {
			s := load(t, saved)
			expectNotices(t, s)
			expect(t, s, text)
		})
	}
	got := load(t, text).TLS.Config()
	if got.MinVersion != tls.VersionTLS12 || !cmp.Equal(got.CurvePreferences, []tls.CurveID{tls.CurveP256}) ||
		!cmp.Equal(got.CipherSuites, []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384}) {
		t.Errorf("TLS is version %x, curves %v, suites %v", got.MinVersion, got.CurvePreferences, got.CipherSuites)
	}
}

func TestAFlagWinsOverTheFile(t *testing.T) {
	s := load(t, readText(t, "testdata/tuned.yaml"),
		"--namespace=flagged", "--webhook-bind-address=:1", "--metrics-bind-address=0", "--health-probe-bind-address=[::1]:3",
		"--pprof-bind-address=:4", "--leader-elect", "--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s",
		"--leader-elect-retry-period=1s", "--kube-api-qps=-1", "--kube-api-burst=7", "--workers=2", "--cache-sync-timeout=9s",
		"--frameworks=pod,batch/job", "--label-keys-to-copy=a", "--label-keys-to-copy=b", "--manage-jobs-without-queue-name=false",
		"--feature-gates=DisableWaitForPodsReady=true", "--all-events", "--kubeconfig=/kube")
	expectNotices(t, s, "waitForPodsReady")
	expect(t, s, `
namespace: flagged
webhook: {port: 1, certDir: /certs}
health: {healthProbeBindAddress: "[::1]:3", readinessEndpointName: /ready, livenessEndpointName: /alive}
pprofBindAddress: ":4"
leaderElection: {leaderElect: true, leaseDuration: 4s, renewDeadline: 3s, retryPeriod: 1s, resourceLock: leases, resourceName: elected, resourceNamespace: leases}
clientConnection: {qps: -1, burst: 7}
controller: {cacheSyncTimeout: 9s, groupKindConcurrency: {Job.batch: 2, Workload.kueue.x-k8s.io: 2}}
integrations: {frameworks: [pod, batch/job], labelKeysToCopy: [a, b]}
manageJobsWithoutQueueName: false
waitForPodsReady: null
`)
	if s.Metrics.BindAddress != Off || !s.AllEvents || s.Kubeconfig != "/kube" {
		t.Errorf("metrics at %q, all events %t, kubeconfig %q", s.Metrics.BindAddress, s.AllEvents, s.Kubeconfig)
	}
}

func TestAGateInAFlagLeavesTheOthersOfTheFile(t *testing.T) {
	s := load(t, header+"featureGates: {LocalQueueMetrics: false}", "--feature-gates=DisableWaitForPodsReady=true")
	expectNotices(t, s)
	if s.Metrics.LocalQueueMetrics.Enable || s.WaitForPodsReady != nil {
		t.Errorf("a gate was not followed:\n%s", printed(t, s))
	}
}

func TestAnUnknownGateIsReportedAndSwitchesNothing(t *testing.T) {
	s := load(t, header+"featureGates: {ConfigurablePreemptions: true, PriorityBost: true}")
	expectNotices(t, s, "featureGates[ConfigurablePreemptions]", "featureGates[PriorityBost]")
	if s.Enabled(PriorityBoost) || !strings.Contains(s.Notices[1].Message, `did you mean "PriorityBoost"`) {
		t.Errorf("the misspelt gate got %q", s.Notices[1])
	}
}

func TestTheNoticeOfAGateSaysWhatSluiceDoes(t *testing.T) {
	for gate, want := range map[string]string{
		"ValidateRayAndSparkJobUpdates=true":         "",
		"ValidateRayAndSparkJobUpdates=false":        "as if it were true",
		"ConcurrentAdmission=true":                   "as if it were false",
		"VisibilityOnDemand=true":                    "manifests/visibility",
		"FlavorFungibilityPreserveScanProgress=true": "none is needed",
	} {
		notices := load(t, header, "--feature-gates="+gate).Notices
		if got := fmt.Sprint(notices); !strings.Contains(got, want) || want == "" && len(notices) > 0 {
			t.Errorf("%s gets the notices %s", gate, got)
		}
	}
}

func TestAFileFromKueueLoadsAndWhatIsNotFollowedIsNamed(t *testing.T) {
	s := load(t, readText(t, "testdata/migrated.yaml"))
	expectNotices(t, s,
		"multiKueue.clusterProfile", "visibilityServer",
		"controller.groupKindConcurrency[Pod]", "metrics.customLabels",
		"featureGates[PartialAdmission]", "featureGates[ShortWorkloadNames]",
		"leaderElection.resourceName", "leaderElection.resourceNamespace",
		"internalCertManagement.webhookServiceName", "internalCertManagement.webhookSecretName", "managedJobsNamespaceSelector")
	expect(t, s, `
leaderElection: {leaderElect: true, leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 2s, resourceLock: leases, resourceName: sluice, resourceNamespace: sluice-system}
internalCertManagement: {enable: true, webhookServiceName: sluice-webhook, webhookSecretName: sluice-webhook-cert}
controller: {cacheSyncTimeout: 2m0s, groupKindConcurrency: {Job.batch: 5, Workload.kueue.x-k8s.io: 8}}
integrations: {frameworks: [pod, batch/job, ray.io/rayjob], externalFrameworks: [Widget.v1.example.com]}
multiKueue:
  origin: manager
  gcInterval: 1m0s
  workerLostTimeout: 10m0s
  dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental
  incrementalDispatcherConfig: {stepSize: 2}
  externalFrameworks: [{name: Widget.v1.example.com}]
`)
	expectNotices(t, load(t, printed(t, s)), "managedJobsNamespaceSelector")
}

func TestCollectionCanBeTurnedOffAndTheStepHasADefault(t *testing.T) {
	expect(t, load(t, header+"multiKueue: {gcInterval: 0s, dispatcherName: "+Incremental+"}"), `
multiKueue: {origin: multikueue, gcInterval: 0s, workerLostTimeout: 15m0s, dispatcherName: `+Incremental+`, incrementalDispatcherConfig: {stepSize: 3}}
`)
}

func TestASettingWithoutEffectIsNamed(t *testing.T) {
	for text, key := range map[string]string{
		"admissionFairSharing: {}":   "admissionFairSharing.usageHalfLifeTime",
		"webhook: {certDir: /certs}": "webhook.certDir",
		"tls: {minVersion: VersionTLS13, cipherSuites: [TLS_AES_128_GCM_SHA256]}":                    "tls.cipherSuites",
		"admissionFairSharing: {usageHalfLifeTime: 1h}\nfeatureGates: {AdmissionFairSharing: false}": "admissionFairSharing",
	} {
		expectNotices(t, load(t, header+text), key)
	}
}
