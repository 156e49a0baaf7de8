package codec

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
)

// object has look-alikes of the managed fields before, inside and after the real ones.
func object(padding int) string {
	return fmt.Sprintf(`{"apiVersion":"kueue.x-k8s.io/v1beta2","kind":"Workload","metadata":{"annotations":{"managedFields":"\"managedFields\":[\n\\","pad":%q},`+
		`"managedFields":[{"manager":"a]\"","fieldsV1":{"f:spec":{}}}],"name":"a"},`+
		`"spec":{"priority":7,"podSets":[{"name":"main","template":{"metadata":{"managedFields":[{"manager":"kept"}]},"share":0.5}}]}}`, strings.Repeat("x", padding))
}

const gone = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","message":"too old","code":410}`

func serve(t *testing.T, code int, body string) *rest.Config {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func drain(w watch.Interface) (events []watch.Event, managed int) {
	for event := range w.ResultChan() {
		if obj, ok := event.Object.(metav1.Object); ok {
			managed += len(obj.GetManagedFields())
			obj.SetManagedFields(nil)
		}
		events = append(events, event)
	}
	return events, managed
}

func TestAWatchGivesWhatClientGoWouldButForManagedFields(t *testing.T) {
	event := func(kind, object string) string { return fmt.Sprintf("{\"type\":%q,\"object\":%s}\n", kind, object) }
	cutOff := event("ADDED", object(0))
	config := serve(t, http.StatusOK, event("ADDED", object(0))+event("MODIFIED", object(1<<20))+
		event("BOOKMARK", `{"apiVersion":"kueue.x-k8s.io/v1beta2","kind":"Workload","metadata":{"resourceVersion":"9"}}`)+
		event("ERROR", gone)+cutOff[:len(cutOff)/2])
	ctx, resource, all := t.Context(), kueue.SchemeGroupVersion.WithResource("workloads"), metav1.ListOptions{}
	for name, watches := range map[string][2]watch.Interface{
		"typed": {
			must(must(Clientset(config)).KueueV1beta2().Workloads("a").Watch(ctx, all)),
			must(must(versioned.NewForConfig(config)).KueueV1beta2().Workloads("a").Watch(ctx, all)),
		},
		"dynamic": {
			must(must(Dynamic(config)).Resource(resource).Watch(ctx, all)),
			must(must(dynamic.NewForConfig(config)).Resource(resource).Watch(ctx, all)),
		},
	} {
		got, managed := drain(watches[0])
		want, _ := drain(watches[1])
		if diff := cmp.Diff(want, got); diff != "" || managed > 0 || len(got) != 4 {
			t.Errorf("%s: %d events with %d managers, want 4 with none; against client-go:\n%.2000s", name, len(got), managed, diff)
		}
	}
}

func TestATypedReadKeepsManagedFields(t *testing.T) {
	wl := must(must(Clientset(serve(t, http.StatusOK, object(0)))).KueueV1beta2().Workloads("a").Get(t.Context(), "a", metav1.GetOptions{}))
	if len(wl.ManagedFields) != 1 || *wl.Spec.Priority != 7 {
		t.Errorf("got %+v", wl)
	}
}

func TestFailuresStayFailures(t *testing.T) {
	read := func(config *rest.Config) [2]error {
		_, typed := must(Clientset(config)).KueueV1beta2().Workloads("a").Get(t.Context(), "a", metav1.GetOptions{})
		_, untyped := must(Dynamic(config)).Resource(kueue.SchemeGroupVersion.WithResource("workloads")).Get(t.Context(), "a", metav1.GetOptions{})
		return [2]error{typed, untyped}
	}
	for _, err := range read(serve(t, http.StatusGone, gone)) {
		if !apierrors.IsResourceExpired(err) {
			t.Errorf("got %v, want the server's reason", err)
		}
	}
	for _, err := range read(serve(t, http.StatusOK, strings.TrimSuffix(object(0), "}"))) {
		if err == nil {
			t.Error("half an object was accepted")
		}
	}
}
