package remote

import (
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	kueueclient "github.com/sluice/sluice/generated/clientset/versioned/typed/kueue/v1beta2"
)

func TestEachWorkerHasTheConfiguredRateLimitToItself(t *testing.T) {
	ws := &Workers{opts: Options{QPS: 0.001, Burst: 2}}
	limiter := func() flowcontrol.RateLimiter {
		link, err := ws.newLink(t.Context(), "worker", &access{config: &rest.Config{Host: "https://127.0.0.1"}})
		must(t, err)
		return link.Client.(*kueueclient.KueueV1beta2Client).RESTClient().GetRateLimiter()
	}
	for _, l := range []flowcontrol.RateLimiter{limiter(), limiter()} {
		if got := [3]bool{l.TryAccept(), l.TryAccept(), l.TryAccept()}; got != [3]bool{true, true, false} || l.QPS() != ws.opts.QPS {
			t.Errorf("three calls at once are allowed %v, at a rate of %v", got, l.QPS())
		}
	}
}
