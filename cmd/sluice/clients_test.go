package main

import (
	"os"
	"path/filepath"
	"testing"
)

// clientsFor returns clients that are never used to send anything.
func clientsFor(t *testing.T, text string) *clients {
	t.Helper()
	s := load(t, text)
	s.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	const kubeconfig = `
current-context: a
contexts: [{name: a, context: {cluster: a}}]
clusters: [{name: a, cluster: {server: "http://unused.invalid"}}]`
	if err := os.WriteFile(s.Kubeconfig, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := newClients(s)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestControllersShareALimitThatSparesEventsAndTheLease(t *testing.T) {
	c := clientsFor(t, "clientConnection: {qps: 0.001, burst: 2}")
	kube, kueue := c.kube.BatchV1().RESTClient().GetRateLimiter(), c.kueue.KueueV1beta2().RESTClient().GetRateLimiter()
	expect(t, kube.QPS(), 0.001)
	expect(t, []bool{kube.TryAccept(), kueue.TryAccept(), kube.TryAccept(), kueue.TryAccept()}, []bool{true, true, false, false})
	expect(t, c.events.CoreV1().RESTClient().GetRateLimiter().TryAccept(), true)
	expect(t, c.leases.CoordinationV1().RESTClient().GetRateLimiter(), nil)
}

func TestCallersOfTheWebhookPortCannotDelayAScrape(t *testing.T) {
	c := clientsFor(t, "clientConnection: {qps: 1}")
	expect(t, c.tokens.AuthenticationV1().RESTClient().GetRateLimiter() == c.scrapes.AuthenticationV1().RESTClient().GetRateLimiter(), false)
}

func TestANegativeRateLiftsTheLimit(t *testing.T) {
	c := clientsFor(t, "clientConnection: {qps: -1}")
	expect(t, c.kueue.KueueV1beta2().RESTClient().GetRateLimiter(), nil)
	expect(t, c.events.CoreV1().RESTClient().GetRateLimiter(), nil)
}
