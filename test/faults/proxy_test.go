package faults

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	watchapi "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/sluice/sluice/test/integration/harness"
)

// bench is a proxy with the test itself in the operator's place.
type bench struct {
	*harness.Env
	faults *injector
	proxy  *proxy
	// maps are the test's ConfigMaps, through the proxy.
	maps dynamic.ResourceInterface
}

func newBench(e *harness.Env, f fault) bench {
	server, err := url.Parse(e.Cluster.Config.Host)
	e.Must(err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(e.Cluster.Config))
	e.Must(err)
	b := bench{Env: e, faults: newInjector(e.Namespace, io.Discard)}
	b.faults.follow(func(request) fault { return f })
	b.proxy = startProxy(b.faults, server, transport)
	e.T.Cleanup(b.proxy.stop)
	client := dynamic.NewForConfigOrDie(&rest.Config{Host: b.proxy.URL, BearerToken: e.Cluster.Config.BearerToken, Transport: b.proxy.Client().Transport})
	b.maps = client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(e.Namespace)
	return b
}

func (b bench) create(ctx context.Context) error {
	_, err := b.maps.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "note"},
	}}, metav1.CreateOptions{})
	return err
}

func TestWhatEachFaultDoesToAWrite(t *testing.T) {
	failed := func(err error) bool { return err != nil }
	for _, c := range []struct {
		fault
		reply  func(error) bool
		stored bool
	}{
		{fault{}, func(err error) bool { return err == nil }, true},
		{fault{kind: refuse, code: http.StatusForbidden}, apierrors.IsForbidden, false},
		{fault{kind: throttle, code: http.StatusTooManyRequests}, apierrors.IsTooManyRequests, false},
		{fault{kind: loseReply, code: http.StatusGatewayTimeout}, apierrors.IsTimeout, true},
		{fault{kind: loseReply}, failed, true},
		{fault{kind: killBefore}, failed, false},
		{fault{kind: killAfter}, failed, true},
	} {
		t.Run(c.String(), func(t *testing.T) {
			b := newBench(suite.Parallel(t), c.fault)
			ctx, die := context.WithCancel(t.Context())
			defer die()
			go func() {
				select {
				case <-b.proxy.kill:
					die()
				case <-ctx.Done():
				}
			}()
			if err := b.create(ctx); !c.reply(err) {
				t.Errorf("the reply is %v", err)
			}
			if _, err := b.Kube.CoreV1().ConfigMaps(b.Namespace).Get(b.Ctx, "note", metav1.GetOptions{}); (err == nil) != c.stored {
				t.Errorf("want stored=%t, but reading it gives %v", c.stored, err)
			}
		})
	}
}

func TestWhatEachFaultDoesToAWatch(t *testing.T) {
	const stall = 300 * time.Millisecond
	for k, want := range map[kind][]string{
		delayWatch: {"ADDED"},
		cutWatch:   {"closed", "ADDED"},
		expire:     {"closed", "expired", "ADDED"},
	} {
		t.Run(string(k), func(t *testing.T) {
			b := newBench(suite.Parallel(t), fault{kind: k, watch: "configmaps", stall: stall})
			open := func() watchapi.Interface {
				w, err := b.maps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
				b.Must(err)
				return w
			}
			w, began := open(), time.Now()
			b.Must(b.create(t.Context()))
			var got []string
			for ; !slices.Contains(got, "ADDED") && len(got) < len(want); w = open() {
				switch event, open := <-w.ResultChan(); {
				case !open:
					got = append(got, "closed")
				case event.Type == watchapi.Error && apierrors.IsResourceExpired(apierrors.FromObject(event.Object)):
					got = append(got, "expired")
				default:
					got = append(got, string(event.Type))
				}
			}
			b.Must(harness.Differ(got, want))
			if took := time.Since(began); took < stall {
				t.Errorf("the event came after %s", took)
			}
		})
	}
}

func TestFaultsFollowFromTheSeedAndNotFromTheOrder(t *testing.T) {
	var requests []request
	for i := range 600 {
		requests = append(requests, request{method: http.MethodPatch, resource: "jobs", name: fmt.Sprint(i % 200)})
	}
	meet := func(seed uint64) (map[string][]string, *injector) {
		faults, in := map[string][]string{}, newInjector("", io.Discard)
		in.follow(atRandom(seed, 0.5))
		for _, r := range requests {
			f, _ := in.draw(&proxy{}, r)
			faults[r.name] = append(faults[r.name], f.String())
		}
		return faults, in
	}
	first, tally := meet(1)
	slices.Reverse(requests)
	if again, _ := meet(1); harness.Differ(again, first) != nil {
		t.Error("the same seed gives other faults")
	}
	if other, _ := meet(2); harness.Differ(other, first) == nil {
		t.Error("another seed gives the same faults")
	}
	for _, k := range []kind{refuse, throttle, loseReply, delayWatch, cutWatch, expire, killBefore, killAfter} {
		if tally.count(k) == 0 {
			t.Errorf("no request is %s", k)
		}
	}
}
