package dashboard

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/packed"
)

// standIn takes the place of the API server and the operator, for what a real cluster cannot be made to do
// on cue. test/browser has the tests on a real one.
type standIn struct {
	mu sync.Mutex // A test holds it to keep every request waiting.
	// answers are by the question of a QueueReview, or else by the last part of the path.
	answers map[string]any
	// failure is the status of every reply, unless it is 0.
	failure int
}

func (s *standIn) set(name string, answer any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[name] = answer
}

func (s *standIn) fail(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = status
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var review sluice.QueueReview
	answer := s.answers[path.Base(r.URL.Path)]
	if path.Base(r.URL.Path) == "queuereviews" && json.NewDecoder(r.Body).Decode(&review) == nil {
		review.Answer, _ = packed.Encode(s.answers[string(review.Spec.Question)]) // The tests' answers all encode.
		answer = review
	}
	status := s.failure
	if status == 0 && answer == nil {
		status = http.StatusNotFound
	}
	if status == 0 {
		reply(w, http.StatusOK, answer)
		return
	}
	reply(w, status, metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(status), Message: "the cluster says " + http.StatusText(status),
	})
}

func newStandIn(t *testing.T) (*standIn, *rest.Config) {
	cluster := &standIn{answers: map[string]any{
		"selfsubjectaccessreviews": authorizationv1.SelfSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}},
		"Queues":                   api.Queues{},
		"Jobs":                     api.Jobs{},
	}}
	for _, list := range []string{"usagepages", "jobkinds", "workloads", "pods", "topologies", "nodereservations"} {
		cluster.answers[list] = struct{}{}
	}
	api := httptest.NewServer(cluster)
	t.Cleanup(api.Close)
	return cluster, &rest.Config{Host: api.URL, QPS: -1}
}

// start serves a dashboard until the test ends.
func start(t *testing.T) (*standIn, *Server) {
	t.Helper()
	cluster, config := newStandIn(t)
	server, err := Listen(t.Context(), config, Options{Context: "stand-in", Namespace: "team", Widen: true})
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- server.Serve(t.Context()) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return cluster, server
}
