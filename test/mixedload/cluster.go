package mixedload

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/workload"
)

// Config returns that of an engine for l.
func (l Load) Config() (config engine.Config) {
	if l.FairSharing {
		config.FairSharing = []engine.Strategy{engine.FinalShare, engine.InitialShare}
	}
	return config
}

// Cluster is an engine whose decisions and causes are stored at once, and whose victims stop at once.
type Cluster struct {
	*engine.Engine
	// Objects are all that the engine has observed but the Workloads.
	Objects []metav1.Object
	Now     time.Time
	// CausesWritten counts the writes that only say why a Workload waits.
	CausesWritten int

	running []*kueue.Workload
}

// Start returns a cluster in which all that fits has started, and the rest has its cause.
func (l Load) Start() *Cluster {
	c := &Cluster{Engine: engine.New(l.Config()), Objects: l.Queues(), Now: Now}
	for _, node := range l.Nodes() {
		c.Objects = append(c.Objects, placement.NewNode(node))
	}
	for _, obj := range c.Objects {
		c.Observe(obj)
	}
	for _, wl := range l.Workloads() {
		c.Observe(wl)
	}
	c.settle()
	return c
}

// EndNext moves on to the next time limit, ends that job, and stores all that follows. Some job must be running.
func (c *Cluster) EndNext() {
	endOf := func(wl *kueue.Workload) time.Time {
		end, _ := workload.EndsAt(wl)
		return end
	}
	next := slices.MinFunc(c.running, func(a, b *kueue.Workload) int { return endOf(a).Compare(endOf(b)) })
	c.Now = endOf(next)
	c.stopped(next)
	c.Forget(next)
	c.settle()
}

func (c *Cluster) stopped(wl *kueue.Workload) {
	c.running = slices.DeleteFunc(c.running, func(other *kueue.Workload) bool { return other.UID == wl.UID })
}

func (c *Cluster) settle() {
	for decisions := c.Decide(c.Now); len(decisions) > 0; decisions = c.Decide(c.Now) {
		for _, d := range decisions {
			wl := d.Apply(c.Now)
			switch d.Action {
			case engine.Admit:
				c.running = append(c.running, wl)
			case engine.Evict:
				c.stopped(wl)
				workload.Release(wl, workload.ReasonPending, "Stopped", c.Now)
				workload.SetCondition(wl, workload.Requeued, true, workload.ReasonPreempted, "", c.Now)
			}
			c.Settle(d, wl)
		}
	}
	for _, uid := range c.Unexplained() {
		if d := c.Explain(uid); d != nil {
			c.Observe(d.Apply(c.Now))
			c.CausesWritten++
		}
	}
}
