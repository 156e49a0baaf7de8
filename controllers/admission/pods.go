package admission

import (
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/kube/livepods"
)

// FeedPods has the engine charge the live pods of a cache, which must not have been started.
func (c *Controller) FeedPods(pods *livepods.Cache) {
	s := c.newSource(onlyLive{pods.Store(), c.clock})
	pods.Watch(func(pod *live.Pod) {
		c.change(func() { c.feed(s, cache.MetaObjectToName(pod).String()) })
	})
}

// onlyLive is a store of started pods that hides those which are gated or written off.
type onlyLive struct {
	cache.Store
	clock clock.PassiveClock
}

func (s onlyLive) GetByKey(key string) (item any, exists bool, err error) {
	item, _, err = s.Store.GetByKey(key)
	if pod, _ := item.(*live.Pod); pod != nil && pod.Live(s.clock.Now()) {
		return pod, true, err
	}
	return nil, false, err
}
