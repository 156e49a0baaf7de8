package config

import (
	"strings"
	"testing"
)

func expectRefusal(t *testing.T, err error, want ...string) {
	t.Helper()
	for _, part := range want {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestABadKeyOrValueIsNamed(t *testing.T) {
	for _, tc := range [][2]string{
		{"waitForPodReady: {}", `unknown field "waitForPodReady"`},
		{"Namespace: a", `unknown field "Namespace"`},
		{"waitForPodsReady: {enable: true}", `unknown field "waitForPodsReady.enable"`},
		{"multiKueue: {origins: a}", `unknown field "multiKueue.origins"`},
		{"resources: {transformations: [{input: a, output: {}}]}", `unknown field "resources.transformations[0].output"`},
		{"namespace: a\nnamespace: b", `line 4: key "namespace" already set`},
		{"webhook:\n  port: 1\n  port: 2", `line 5: key "port" already set`},
		{"webhook:\n\tport: 1", "tabs, no-break spaces and pasted markup): yaml: line 4"},
		{"---\nnamespace: a", "one YAML document, not 2"},

		{"webhook: {port: '9443'}", "webhook.port: must be a whole number"},
		{"webhook: 9443", "webhook: must be a mapping"},
		{"manageJobsWithoutQueueName: 'true'", "manageJobsWithoutQueueName: must be true or false"},
		{"clientConnection: {qps: fast}", "clientConnection.qps: must be a number"},
		{"metrics: {bindAddress: 8443}", "metrics.bindAddress: must be text"},
		{"integrations: {frameworks: batch/job}", "integrations.frameworks: must be a list"},
		{"waitForPodsReady: {timeout: 300}", "waitForPodsReady.timeout: must be a duration"},
		{"admissionFairSharing: {usageHalfLifeTime: 7d}", `admissionFairSharing.usageHalfLifeTime: must be a duration such as 30s, 5m or 168h (found "7d")`},
		{"resources: {transformations: [{input: a, outputs: {b: 5GB}}]}", "resources.transformations.outputs: must be a quantity"},

		{"namespace: Queueing", "namespace: Invalid"},
		{"webhook: {port: 70000}", "webhook.port"},
		{"metrics: {bindAddress: '8443'}", "metrics.bindAddress"},
		{"metrics: {localQueueMetrics: {localQueueSelector: {matchLabels: {'a b': c}}}}", "metrics.localQueueMetrics.localQueueSelector"},
		{"health: {healthProbeBindAddress: localhost}", "health.healthProbeBindAddress"},
		{"health: {readinessEndpointName: healthz}", "health.readinessEndpointName"},
		{"pprofBindAddress: ':-1'", "pprofBindAddress"},
		{"tls: {minVersion: VersionTLS11}", "tls.minVersion"},
		{"tls: {minVersion: '1.3'}", "tls.minVersion"},
		{"tls: {cipherSuites: [AES]}", "tls.cipherSuites"},
		{"tls: {curvePreferences: [7]}", "tls.curvePreferences"},
		{"internalCertManagement: {webhookServiceName: a.b}", "internalCertManagement.webhookServiceName"},
		{"internalCertManagement: {webhookSecretName: A}", "internalCertManagement.webhookSecretName"},
		{"leaderElection: {resourceLock: configmaps}", "leaderElection.resourceLock"},
		{"leaderElection: {resourceName: a/b}", "leaderElection.resourceName"},
		{"leaderElection: {resourceNamespace: a.b}", "leaderElection.resourceNamespace"},
		{"leaderElection: {leaseDuration: 10900ms}", "leaderElection.leaseDuration"},
		{"leaderElection: {retryPeriod: 9s}", "leaderElection.renewDeadline"},
		{"leaderElection: {retryPeriod: -1s}", "leaderElection.retryPeriod"},
		{"clientConnection: {qps: 0}", "clientConnection.qps"},
		{"clientConnection: {burst: 0}", "clientConnection.burst"},
		{"controller: {cacheSyncTimeout: -1s}", "controller.cacheSyncTimeout"},
		{"controller: {groupKindConcurrency: {Job.batch: 0}}", "controller.groupKindConcurrency[Job.batch]"},
		{"controller: {groupKindConcurrency: {Job.batch: 1001}}", "controller.groupKindConcurrency[Job.batch]"},
		{"integrations: {frameworks: [batch/jobs]}", "integrations.frameworks[0]: Unsupported"},
		{"integrations: {frameworks: [pod, pod]}", "integrations.frameworks[1]: Duplicate"},
		{"integrations: {externalFrameworks: [Widget]}", "integrations.externalFrameworks[0]"},
		{"integrations: {labelKeysToCopy: ['example.com/*']}", "integrations.labelKeysToCopy[0]"},
		{"managedJobsNamespaceSelector: {matchExpressions: [{key: a, operator: Not}]}", "managedJobsNamespaceSelector.matchExpressions[0].operator"},
		{"resources: {deviceClassMappings: [{name: gpu}]}", "resources.deviceClassMappings[0].deviceClassNames"},
		{"resources: {deviceClassMappings: [{name: pods, deviceClassNames: [a]}]}", "resources.deviceClassMappings[0].name"},
		{"resources: {deviceClassMappings: [{name: gpu, deviceClassNames: [a]}, {name: other, deviceClassNames: [a]}]}", "resources.deviceClassMappings[1].deviceClassNames[0]"},
		{"resources: {freeDeviceClasses: [a], deviceClassMappings: [{name: gpu, deviceClassNames: [a]}]}", "resources.deviceClassMappings[0].deviceClassNames[0]"},
		{"resources: {deviceClassMappings: [{name: gpu, deviceClassNames: [a], sources: [{}]}]}", "resources.deviceClassMappings[0].sources[0]"},
		{"resources: {deviceClassMappings: [{name: gpu, deviceClassNames: [a], sources: [{counter: {name: a, driver: d}}, {capacity: {name: b, driver: d}}]}]}", "resources.deviceClassMappings[0].sources[1]"},
		{"resources: {deviceClassMappings: [{name: gpu, deviceClassNames: [a], sources: [{counter: {name: a, driver: d, deviceSelector: {cel: {expression: 'device.'}}}}]}]}", "counter.deviceSelector.cel.expression"},
		{"resources: {quotaCheckStrategy: Ignore}", "resources.quotaCheckStrategy"},
		{"resources: {quotaCheckStrategy: IgnoreUndeclared, excludeResourcePrefixes: [a]}", "resources.excludeResourcePrefixes"},
		{"resources: {excludeResourcePrefixes: ['']}", "resources.excludeResourcePrefixes[0]"},
		{"resources: {transformations: [{}]}", "resources.transformations[0].input"},
		{"resources: {transformations: [{input: a}, {input: a}]}", "resources.transformations[1].input: Duplicate"},
		{"resources: {transformations: [{input: a, strategy: replace}]}", "resources.transformations[0].strategy"},
		{"resources: {transformations: [{input: a, multiplyBy: 'b c'}]}", "resources.transformations[0].multiplyBy"},
		{"resources: {transformations: [{input: a, outputs: {pods: 1}}]}", "resources.transformations[0].outputs"},
		{"multiKueue: {origin: a/b}", "multiKueue.origin"},
		{"multiKueue: {gcInterval: -1s}", "multiKueue.gcInterval"},
		{"multiKueue: {workerLostTimeout: -1s}", "multiKueue.workerLostTimeout"},
		{"multiKueue: {dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-allatonce}", "multiKueue.dispatcherName: Unsupported"},
		{"multiKueue: {incrementalDispatcherConfig: {stepSize: 2}}", "needs the dispatcherName"},
		{"multiKueue: {dispatcherName: " + Incremental + ", incrementalDispatcherConfig: {stepSize: 0}}", "must be at least 1"},
		{"multiKueue: {externalFrameworks: [{name: Widget}]}", "multiKueue.externalFrameworks[0].name"},
		{"multiKueue: {externalFrameworks: [{name: W.v1.a.b}, {name: W.v2.a.b}]}", "multiKueue.externalFrameworks[1].name"},
		{"fairSharing: {}", "fairSharing.preemptionStrategies"},
		{"fairSharing: {preemptionStrategies: [LessThanInitialShare, LessThanOrEqualToFinalShare]}", "fairSharing.preemptionStrategies"},
		{"admissionFairSharing: {usageHalfLifeTime: -1h}", "admissionFairSharing.usageHalfLifeTime"},
		{"admissionFairSharing: {usageSamplingInterval: -1h}", "admissionFairSharing.usageSamplingInterval"},
		{"admissionFairSharing: {resourceWeights: {cpu: -1}}", "admissionFairSharing.resourceWeights[cpu]"},
		{"waitForPodsReady: {timeout: -1s}", "waitForPodsReady.timeout"},
		{"waitForPodsReady: {recoveryTimeout: -1s}", "waitForPodsReady.recoveryTimeout"},
		{"waitForPodsReady: {requeuingStrategy: {timestamp: Now}}", "waitForPodsReady.requeuingStrategy.timestamp"},
		{"waitForPodsReady: {requeuingStrategy: {backoffLimitCount: -1}}", "requeuingStrategy.backoffLimitCount"},
		{"waitForPodsReady: {requeuingStrategy: {backoffBaseSeconds: -1}}", "requeuingStrategy.backoffBaseSeconds"},
		{"waitForPodsReady: {requeuingStrategy: {backoffMaxSeconds: -1}}", "requeuingStrategy.backoffMaxSeconds"},
		{"objectRetentionPolicies: {workloads: {afterFinished: -1s}}", "objectRetentionPolicies.workloads.afterFinished"},
		{"objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: -1s}}", "objectRetentionPolicies.workloads.afterDeactivatedByKueue"},
	} {
		t.Run(tc[0], func(t *testing.T) {
			_, err := tryLoad(t, header+tc[0])
			expectRefusal(t, err, tc[1])
		})
	}
}

func TestEveryInvalidValueIsNamedAtOnce(t *testing.T) {
	_, err := tryLoad(t, header+"webhook: {port: -1}\nfairSharing: {}")
	expectRefusal(t, err, "webhook.port", "fairSharing.preemptionStrategies")
}

func TestAnotherKindOfFileIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"# Nothing yet.\n":                "one YAML document, not 0",
		"just words":                      "must be a YAML mapping",
		"namespace: a":                    `must have apiVersion "config.kueue.x-k8s.io/v1beta2" and kind "Configuration"`,
		"apiVersion: v1\nkind: ConfigMap": `not "v1" and "ConfigMap"`,
		"apiVersion: config.kueue.x-k8s.io/v1beta1\nkind: Configuration\nwaitForPodsReady: {enable: 1}":    "waitForPodsReady.enable: must be true or false",
		"apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nwaitForPodsReady: {enable: true}": "it is from config.kueue.x-k8s.io/v1beta1",
	} {
		_, err := tryLoad(t, text)
		expectRefusal(t, err, want)
	}
}

func TestABadFlagIsNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--config=testdata/absent.yaml": "testdata/absent.yaml",
		"--worker-kubeconfig-dir=etc":   "--worker-kubeconfig-dir",
		"--framework=pod":               "unknown flag: --framework",
		"--leader-elect false":          `unexpected argument "false"`,
		"--frameworks=job":              "--frameworks: Unsupported",
		"--workers=0":                   "--workers: Invalid",
		"--kube-api-qps=NaN":            "--kube-api-qps: Invalid",
		"--webhook-bind-address=9443":   "--webhook-bind-address",
		"--metrics-bind-address=8443":   "--metrics-bind-address: Invalid",
	} {
		_, err := tryLoad(t, "", strings.Fields(args)...)
		expectRefusal(t, err, want)
	}
}
