// Package provisioning makes a Workload that has quota wait for nodes, as the controller of the admission checks
// that ask the cluster autoscaler by ProvisioningRequest.
//
// A sync first stores what the requests say in the Workload's checks. Only when that changes nothing does it create
// and delete requests, so a Workload is never admitted on a request that is being replaced.
package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
	informers "github.com/sluice/sluice/generated/informers/externalversions"
	listers "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/workload"
)

const controllerName = "kueue.x-k8s.io/provisioning-request"

// Options configure a Controller.
type Options struct {
	// Loop tunes the workers. Its clock is the whole controller's.
	Loop     loop.Options
	Checks   kueueclient.AdmissionCheckInterface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
}

// Controller answers provisioning checks.
type Controller struct {
	opts      Options
	clock     clock.WithTicker
	writes    write.Workloads
	loop      *loop.Loop[cache.ObjectName]
	checkLoop *loop.Loop[string]

	workloads listers.WorkloadLister
	checks    listers.AdmissionCheckLister
	configs   listers.ProvisioningRequestConfigLister
	flavors   listers.ResourceFlavorLister

	// api is nil until the autoscaler's API has been tried, which a follower never does. Nothing is synced before.
	api atomic.Pointer[autoscalerAPI]
	// checkAdded tells follow that a check has appeared.
	checkAdded chan struct{}
}

// New returns a Controller. It must be called before factory starts.
func New(factory informers.SharedInformerFactory, writes write.Workloads, opts Options) (*Controller, error) {
	group := factory.Kueue().V1beta2()
	workloads, checks, configs := group.Workloads(), group.AdmissionChecks(), group.ProvisioningRequestConfigs()
	c := &Controller{
		opts: opts, clock: cmp.Or[clock.WithTicker](opts.Loop.Clock, clock.RealClock{}),
		writes: writes, checkAdded: make(chan struct{}, 1),
		workloads: workloads.Lister(), checks: checks.Lister(), configs: configs.Lister(), flavors: group.ResourceFlavors().Lister(),
	}
	c.loop = loop.New("provisioning", opts.Loop, c.sync)
	c.checkLoop = loop.New("provisioning-checks", loop.Options{Metrics: opts.Loop.Metrics, Clock: c.clock}, c.syncCheck)
	return c, errors.Join(
		loop.WatchEach(workloads.Informer(), c.add),
		loop.WatchEach(configs.Informer(), func(*kueue.ProvisioningRequestConfig) { c.addAll() }),
		loop.WatchEach(group.ResourceFlavors().Informer(), func(*kueue.ResourceFlavor) { c.addAll() }),
		loop.WatchEach(checks.Informer(), func(check *kueue.AdmissionCheck) {
			if check.Spec.ControllerName != controllerName {
				return
			}
			select {
			case c.checkAdded <- struct{}{}:
			default:
			}
			c.addAll()
		}))
}

// Run works until ctx ends. The informers must have synced.
func (c *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { c.follow(ctx) })
	running.Go(func() { c.checkLoop.Run(ctx) })
	c.loop.Run(ctx)
	running.Wait()
}

func (c *Controller) add(wl *kueue.Workload) {
	if c.api.Load() != nil && len(wl.Status.AdmissionChecks) > 0 && workload.HasQuota(wl) {
		c.loop.Add(cache.MetaObjectToName(wl))
	}
}

func (c *Controller) addAll() {
	if c.api.Load() == nil {
		return
	}
	for _, check := range c.ourChecks() {
		c.checkLoop.Add(check.Name)
	}
	workloads, _ := c.workloads.List(labels.Everything()) // A lister's List never fails.
	for _, wl := range workloads {
		c.add(wl)
	}
}

func (c *Controller) ourChecks() []*kueue.AdmissionCheck {
	checks, _ := c.checks.List(labels.Everything()) // A lister's List never fails.
	return slices.DeleteFunc(checks, func(check *kueue.AdmissionCheck) bool { return check.Spec.ControllerName != controllerName })
}

// ourCheck returns nil if there is no such check, or it is another controller's.
func (c *Controller) ourCheck(name string) *kueue.AdmissionCheck {
	if check, err := c.checks.Get(name); err == nil && check.Spec.ControllerName == controllerName {
		return check
	}
	return nil
}

func (c *Controller) settingsOf(check *kueue.AdmissionCheck) settings {
	config, err := workload.ParametersOf(check, "ProvisioningRequestConfig", c.configs.Get)
	if err != nil {
		return settings{err: err}
	}
	return settings{config: &config.Spec}
}

// syncCheck writes the Active condition, without which the queues that list the check admit nothing.
func (c *Controller) syncCheck(ctx context.Context, name string) error {
	check := c.ourCheck(name)
	if check == nil {
		return nil
	}
	active := metav1.Condition{Type: "Active", Status: metav1.ConditionFalse, ObservedGeneration: check.Generation}
	switch s, problem := c.settingsOf(check), c.api.Load().problem; {
	case s.err != nil:
		active.Reason, active.Message = "BadParametersRef", s.err.Error()
	case problem != "":
		active.Reason, active.Message = "ProvisioningUnavailable", problem
	default:
		active.Status, active.Reason, active.Message = metav1.ConditionTrue, "Active", "Asks for nodes of class "+s.config.ProvisioningClassName
	}
	want := check.DeepCopy()
	meta.SetStatusCondition(&want.Status.Conditions, active)
	if _, err := write.Update(ctx, c.writes.Writer, c.opts.Checks, write.Status, check, want); err != nil {
		return fmt.Errorf("writing the status of AdmissionCheck %s: %w", name, err)
	}
	return nil
}
