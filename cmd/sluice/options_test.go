package main

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/cost"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/workload/lifecycle"
)

func load(t *testing.T, text string) *config.Settings {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := config.Load([]string{"--config", path}, new(flag.FlagSet), built())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPolicyReachesTheEngine(t *testing.T) {
	expect(t, (*config.Settings).Engine(load(t, "")), engine.Config{})
	expect(t, (*config.Settings).Engine(load(t, "resources: {quotaCheckStrategy: IgnoreUndeclared}")), engine.Config{IgnoreUndeclared: true})
	expect(t, (*config.Settings).Engine(load(t, `
resources:
  excludeResourcePrefixes: [free-]
  transformations:
  - {input: slice, strategy: Replace, multiplyBy: gpu, outputs: {gpu-memory: 5Gi}}
  - {input: cpu, outputs: {credits: 0.5}}
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 1m, resourceWeights: {cpu: 2}}
waitForPodsReady: {blockAdmission: true, requeuingStrategy: {timestamp: Creation}}
`)), engine.Config{
		Cost: cost.Rules{ExcludePrefixes: []string{"free-"}, Transformations: []cost.Transformation{
			{Input: "slice", Replace: true, MultiplyBy: "gpu", Outputs: corev1.ResourceList{"gpu-memory": resource.MustParse("5Gi")}},
			{Input: "cpu", Outputs: corev1.ResourceList{"credits": resource.MustParse("500m")}},
		}},
		FairSharing:    []engine.Strategy{engine.FinalShare, engine.InitialShare},
		UsageSharing:   &engine.UsageSharing{HalfLife: time.Hour, Interval: time.Minute, Weights: map[corev1.ResourceName]float64{"cpu": 2}},
		BlockAdmission: true, KeepPositionAfterTimeout: true,
	})
}

func TestTimeLimitsReachTheLifeCycle(t *testing.T) {
	expect(t, podsReady(load(t, "featureGates: {DisableWaitForPodsReady: true}")), nil)
	expect(t, podsReady(load(t, `
waitForPodsReady:
  timeout: 5m
  recoveryTimeout: 1m
  requeuingStrategy: {backoffBaseSeconds: 2, backoffMaxSeconds: 3, backoffLimitCount: 4}
`)), &lifecycle.PodsReady{
		Timeout: 5 * time.Minute, RecoveryTimeout: time.Minute, BackoffBase: 2 * time.Second, BackoffMax: 3 * time.Second, BackoffLimit: new(int32(4)),
	})
}

func TestTheChoiceOfJobsReachesTheKinds(t *testing.T) {
	expect(t, (*config.Settings).Kinds(load(t, `
namespace: ours
integrations: {externalFrameworks: [Widget.v1.example.com]}
objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 1h}}
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector: {matchLabels: {queued: "yes"}}
`)), jobkind.Options{
		Frameworks: []string{"batch/job"}, Namespace: "ours", ManageUnlabelled: true,
		External: []schema.GroupKind{{Group: "example.com", Kind: "Widget"}}, DeletesJobs: true,
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"queued": "yes"}},
	})
}

func TestTheShippedConfigurationEnablesEveryKind(t *testing.T) {
	var configMap corev1.ConfigMap
	text, err := os.ReadFile("../../manifests/base/config.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &configMap)
	}
	if err != nil {
		t.Fatal(err)
	}
	_, settings, _ := strings.Cut(configMap.Data["config.yaml"], "kind: Configuration\n")
	shipped := load(t, settings).Integrations.Frameworks
	expect(t, slices.Sorted(slices.Values(shipped)), slices.Sorted(slices.Values(built().Frameworks)))
}

func TestTheChoiceOfSeriesReachesTheMetrics(t *testing.T) {
	expect(t, metricsOptions(load(t, "metrics: {enableClusterQueueResources: true, localQueueMetrics: {enable: false}}"), nil),
		metrics.Options{ClusterQueueResources: true, PodsReady: true})
	expect(t, metricsOptions(load(t, ""), nil).LocalQueues.Matches(labels.Set{}), true)
	chosen := metricsOptions(load(t, "metrics: {localQueueMetrics: {localQueueSelector: {matchLabels: {team: a}}}}"), nil).LocalQueues
	expect(t, chosen.String(), "team=a")
}
