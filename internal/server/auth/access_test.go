package auth

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// patchOnly is an API server that lets those patch who have the scope "write", and counts its reviews.
type patchOnly struct{ reviews int }

func (p *patchOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	p.reviews++
	var review authorizationv1.SubjectAccessReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		return nil, err
	}
	review.Status.Allowed = review.Spec.ResourceAttributes.Verb == "patch" && slices.Contains(review.Spec.Extra["scope"], "write")
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "application/json")
	err := json.NewEncoder(reply).Encode(review)
	return reply.Result(), err
}

func TestAnAnswerIsKeptForItsUserAndItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := new(patchOnly)
		client := kubernetes.NewForConfigOrDie(&rest.Config{Transport: server, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
		rights := New(client, Keep{Yes: time.Minute})
		for i, step := range []struct {
			after   time.Duration
			scope   string
			reviews int
		}{{0, "write", 2}, {time.Second, "write", 2}, {0, "read", 4}, {0, "read", 6}, {time.Minute, "write", 8}} {
			time.Sleep(step.after)
			user := authenticationv1.UserInfo{Username: "a", Extra: map[string]authenticationv1.ExtraValue{"scope": {step.scope}}}
			allowed, err := rights.Allow(t.Context(), user, authorizationv1.ResourceAttributes{Verb: "update"}, authorizationv1.ResourceAttributes{Verb: "patch"})
			if err != nil || allowed != (step.scope == "write") || server.reviews != step.reviews {
				t.Errorf("step %d: got %t and %v after %d reviews", i, allowed, err, server.reviews)
			}
		}
	})
}
