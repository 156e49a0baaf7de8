package webhookconfig

import (
	"context"
	"errors"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/server/webhook/entries"
)

const (
	// API servers learn of a new entry through a watch, and do not say when they have. We give them this long.
	propagationDelay = 500 * time.Millisecond
	// Each write makes every API server compile the entries again, so new namespaces are collected for this long between two.
	batchPause = 250 * time.Millisecond
	// matchTimeout is just short of the time that the API server gives a webhook.
	matchTimeout = 25 * time.Second
)

// batch is the namespaces that one write adds.
type batch struct {
	namespaces []string
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// MatchUnlabelled implements webhook.Configurations. Calls that come together share a write.
func (c *Controller) MatchUnlabelled(ctx context.Context, namespace string) error {
	c.mu.Lock()
	if c.next == nil {
		c.next = &batch{done: make(chan struct{})}
		go c.writeNext(context.WithoutCancel(ctx))
	}
	b := c.next
	b.namespaces = append(b.namespaces, namespace)
	c.mu.Unlock()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-b.done:
	}
	if b.err != nil {
		return b.err
	}
	return loop.Sleep(ctx, propagationDelay)
}

// writeNext waits for the write before it, and then stores the namespaces that have been collected meanwhile.
func (c *Controller) writeNext(ctx context.Context) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	b := c.next
	c.next = nil
	c.mu.Unlock()
	b.err = c.addNamespaces(ctx, b.namespaces)
	close(b.done)
	c.clock.Sleep(batchPause)
}

// addNamespaces tries until the mutating configuration matches the namespaces, the write is refused, or matchTimeout has passed.
func (c *Controller) addNamespaces(ctx context.Context, namespaces []string) error {
	ctx, cancel := context.WithTimeout(ctx, matchTimeout)
	defer cancel()
	for {
		config, err := c.read(ctx, entries.MutatingName)
		if err == nil {
			err = c.write(ctx, config, append(entries.DefaultQueueNamespaces(config.added), namespaces...))
		}
		if write.Stale(err) {
			// Trying again at once is safe, since each conflict means that another writer has succeeded.
			continue
		}
		// Any other failure may pass, as when a busy API server drops the connection.
		if err == nil || write.Refused(err) || loop.Sleep(ctx, batchPause) != nil {
			return err
		}
	}
}

// AwaitUnlabelled implements webhook.Configurations.
func (c *Controller) AwaitUnlabelled(ctx context.Context, namespace string) error {
	validating := loop.Cached[registrationv1.ValidatingWebhookConfiguration](c.validating.GetStore(), cache.ObjectName{Name: entries.ValidatingName})
	if validating == nil || !slices.ContainsFunc(validating.Webhooks, func(e registrationv1.ValidatingWebhook) bool { return entries.CallsSecretPath(e.Name) }) {
		// No replica has led yet, so no other call will do this.
		return c.MatchUnlabelled(ctx, namespace)
	}
	err := wait.PollUntilContextTimeout(ctx, batchPause, matchTimeout, true, func(context.Context) (bool, error) {
		return slices.Contains(entries.DefaultQueueNamespaces(c.cachedEntries()), namespace), nil
	})
	if err != nil {
		return errors.New("the webhooks were not extended to this namespace in time: try again")
	}
	return nil
}
