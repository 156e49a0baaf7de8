package responder

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/packed"
)

func TestQueuesTakeOneAccessReviewAndNoForecast(t *testing.T) {
	w := newWorld()
	w.queue("a", 1)
	w.queue("b", 1)
	w.run("a", "first", 1, 60)
	w.run("a", "second", 1, 60)
	var reviews atomic.Int32
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reviews.Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"status": {"allowed": false}}`)
	}))
	defer refuser.Close()
	access := kubernetes.NewForConfigOrDie(&rest.Config{Host: refuser.URL})
	r := New(Options{Access: access, Fork: func() (engine.Snapshot, []metav1.Object) { return w.engine.Snapshot(), w.objects }})
	// Nothing makes the reports that have a forecast.
	go r.present.run(t.Context())
	data, err := r.Answer(t.Context(), authenticationv1.UserInfo{Username: "alice"}, "a", sluice.QueueReviewSpec{Question: sluice.QuestionQueues})
	if err != nil {
		t.Fatal(err)
	}
	var queues api.Queues
	if err := packed.Decode(data, &queues); err != nil || len(queues.Items) != 2 || queues.Items[0].Running != 1 || queues.Items[0].Waiting != 1 {
		t.Errorf("got %+v and %v", queues.Items, err)
	}
	if reviews.Load() != 1 {
		t.Errorf("it took %d access reviews", reviews.Load())
	}
}
