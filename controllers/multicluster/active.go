package multicluster

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	active = "Active"
	// The message of a condition may have 32768 bytes, and nobody reads that many.
	longestMessage = 4096
)

func (c *Controller) addChecks() {
	checks, _ := c.checks.List(labels.Everything()) // A lister's List never fails.
	for _, check := range checks {
		if isMultiKueue(check) {
			c.checkLoop.Add(check.Name)
		}
	}
}

func activeCondition(of metav1.Object, isTrue bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if isTrue {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: active, Status: status, Reason: reason, Message: fmt.Sprintf("%.*s", longestMessage, message), ObservedGeneration: of.GetGeneration()}
}

// syncCluster writes the Active condition of a MultiKueueCluster. It leaves the stored one alone until a try to connect
// has had a result, so that neither a restart nor a new kubeconfig causes a write.
func (c *Controller) syncCluster(ctx context.Context, name string) error {
	cluster, _ := c.clusters.Get(name) // A lister fails only for an object that does not exist.
	worker := c.remotes.Get(name)
	if cluster == nil || !worker.IsAbout(cluster) || worker.Reason == "" {
		return nil
	}
	if worker.Link != nil {
		faults, complete := worker.Link.KindFaults()
		if !complete && meta.IsStatusConditionTrue(cluster.Status.Conditions, active) {
			return nil
		} else if len(faults) > 0 {
			worker.Message += ", but some kinds are not sent there: " + strings.Join(faults, "; ")
		}
	}
	want := cluster.DeepCopy()
	meta.SetStatusCondition(&want.Status.Conditions, activeCondition(cluster, worker.Link != nil, worker.Reason, worker.Message))
	if _, err := write.Update(ctx, c.writes.Writer, c.opts.Kueue.MultiKueueClusters(), write.Status, cluster, want); err != nil {
		return fmt.Errorf("writing the status of MultiKueueCluster %s: %w", name, err)
	}
	return nil
}

// syncCheck writes the Active condition of a MultiKueue check, without which the queues that list it admit nothing.
func (c *Controller) syncCheck(ctx context.Context, name string) error {
	check, _ := c.checks.Get(name) // A lister fails only for an object that does not exist.
	if !isMultiKueue(check) {
		return nil
	}
	want := check.DeepCopy()
	meta.SetStatusCondition(&want.Status.Conditions, checkCondition(check, c.configs.Get, c.clusters.Get))
	if _, err := write.Update(ctx, c.writes.Writer, c.opts.Kueue.AdmissionChecks(), write.Status, check, want); err != nil {
		return fmt.Errorf("writing the status of AdmissionCheck %s: %w", name, err)
	}
	return nil
}

// checkCondition goes by the stored conditions of the clusters, which outlast a restart.
func checkCondition(check *kueue.AdmissionCheck, getConfig func(string) (*kueue.MultiKueueConfig, error), getCluster func(string) (*kueue.MultiKueueCluster, error)) metav1.Condition {
	config, err := workload.ParametersOf(check, "MultiKueueConfig", getConfig)
	if err != nil {
		return activeCondition(check, false, "BadConfig", err.Error())
	}
	var unusable []string
	for _, name := range config.Spec.Clusters {
		if cluster, _ := getCluster(name); cluster == nil {
			unusable = append(unusable, fmt.Sprintf("MultiKueueCluster %q does not exist", name))
		} else if !meta.IsStatusConditionTrue(cluster.Status.Conditions, active) {
			unusable = append(unusable, fmt.Sprintf("MultiKueueCluster %q is not active", name))
		}
	}
	details := strings.Join(unusable, "; ")
	if len(unusable) == len(config.Spec.Clusters) {
		return activeCondition(check, false, "NoUsableClusters", "No worker can be used: "+details)
	}
	reason, message := active, "Every worker can be used"
	if len(unusable) > 0 {
		reason, message = "SomeActiveClusters", "Only some workers can be used: "+details
	}
	if config.Spec.QuotaManagement == kueue.QuotaManagementAutomated {
		message += "; quotaManagement Automated is not supported, so set this cluster's quota by hand"
	}
	return activeCondition(check, true, reason, message)
}
