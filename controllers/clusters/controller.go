// Package clusters tells people and the engine which worker clusters can be used: it writes the Active condition of
// each MultiKueueCluster, and of each AdmissionCheck that sends jobs to them.
package clusters

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/remote"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const (
	active = "Active"
	// The message of a condition may have 32768 bytes, and nobody reads that many.
	longestMessage = 4096
)

// Controller writes the conditions.
type Controller struct {
	workers *remote.Workers
	writer  *write.Writer
	api     kueueclient.KueueV1beta2Interface

	clusters listers.MultiKueueClusterLister
	configs  listers.MultiKueueConfigLister
	checks   listers.AdmissionCheckLister

	clusterLoop, checkLoop *loop.Loop[string]
}

// New returns a Controller. It must be called before factory starts and workers run.
func New(workers *remote.Workers, factory informers.SharedInformerFactory, writer *write.Writer, api kueueclient.KueueV1beta2Interface, opts loop.Options) (*Controller, error) {
	group := factory.Kueue().V1beta2()
	clusters, configs, checks := group.MultiKueueClusters(), group.MultiKueueConfigs(), group.AdmissionChecks()
	c := &Controller{workers: workers, writer: writer, api: api, clusters: clusters.Lister(), configs: configs.Lister(), checks: checks.Lister()}
	c.clusterLoop = loop.New("worker-clusters", opts, c.syncCluster)
	c.checkLoop = loop.New("worker-checks", opts, c.syncCheck)
	workers.WatchWorkers(c.clusterLoop.Add)
	return c, errors.Join(
		loop.WatchEach(clusters.Informer(), func(cluster *kueue.MultiKueueCluster) {
			c.clusterLoop.Add(cluster.Name)
			c.addChecks()
		}),
		loop.WatchEach(configs.Informer(), func(*kueue.MultiKueueConfig) { c.addChecks() }),
		loop.WatchEach(checks.Informer(), c.addCheck))
}

// Run works until ctx ends. The informers must have synced.
func (c *Controller) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { c.checkLoop.Run(ctx) })
	c.clusterLoop.Run(ctx)
	loops.Wait()
}

func (c *Controller) addChecks() {
	checks, _ := c.checks.List(labels.Everything()) // A lister's List never fails.
	for _, check := range checks {
		c.addCheck(check)
	}
}

func (c *Controller) addCheck(check *kueue.AdmissionCheck) {
	if check.Spec.ControllerName == workload.MultiKueue {
		c.checkLoop.Add(check.Name)
	}
}

func condition(of metav1.Object, holds bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: active, Status: status, Reason: reason, Message: fmt.Sprintf("%.*s", longestMessage, message), ObservedGeneration: of.GetGeneration()}
}

// syncCluster leaves the stored condition alone until a try has had a result, so a restart or a rotation writes nothing.
func (c *Controller) syncCluster(ctx context.Context, name string) error {
	cluster, _ := c.clusters.Get(name) // A lister fails only for an object that does not exist.
	worker := c.workers.Get(name)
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
	meta.SetStatusCondition(&want.Status.Conditions, condition(cluster, worker.Link != nil, worker.Reason, worker.Message))
	if _, err := write.Update(ctx, c.writer, c.api.MultiKueueClusters(), write.Status, cluster, want); err != nil {
		return fmt.Errorf("writing the status of MultiKueueCluster %s: %w", name, err)
	}
	return nil
}

func (c *Controller) syncCheck(ctx context.Context, name string) error {
	check, _ := c.checks.Get(name) // A lister fails only for an object that does not exist.
	if check == nil || check.Spec.ControllerName != workload.MultiKueue {
		return nil
	}
	want := check.DeepCopy()
	meta.SetStatusCondition(&want.Status.Conditions, c.judge(check))
	if _, err := write.Update(ctx, c.writer, c.api.AdmissionChecks(), write.Status, check, want); err != nil {
		return fmt.Errorf("writing the status of AdmissionCheck %s: %w", name, err)
	}
	return nil
}

// judge goes by the stored conditions of the clusters, which outlast a restart.
func (c *Controller) judge(check *kueue.AdmissionCheck) metav1.Condition {
	config, err := workload.ParametersOf(check, "MultiKueueConfig", c.configs.Get)
	if err != nil {
		return condition(check, false, "BadConfig", err.Error())
	}
	var unusable []string
	for _, name := range config.Spec.Clusters {
		if cluster, _ := c.clusters.Get(name); cluster == nil {
			unusable = append(unusable, fmt.Sprintf("MultiKueueCluster %q does not exist", name))
		} else if !meta.IsStatusConditionTrue(cluster.Status.Conditions, active) {
			unusable = append(unusable, fmt.Sprintf("MultiKueueCluster %q is not active", name))
		}
	}
	details := strings.Join(unusable, "; ")
	if len(unusable) == len(config.Spec.Clusters) {
		return condition(check, false, "NoUsableClusters", "No worker can be used: "+details)
	}
	reason, message := active, "Every worker can be used"
	if len(unusable) > 0 {
		reason, message = "SomeActiveClusters", "Only some workers can be used: "+details
	}
	if config.Spec.QuotaManagement == kueue.QuotaManagementAutomated {
		message += "; quotaManagement Automated is not supported, so set this cluster's quota by hand"
	}
	return condition(check, true, reason, message)
}
