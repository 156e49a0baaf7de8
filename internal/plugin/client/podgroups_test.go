package client

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/sluice/sluice/internal/explain/api"
)

// A cluster keeps the pods' field but serves no PodGroups if only their API is turned off, or if it has another version of that.
func TestAnAPIThatIsNotServedIsNotTakenForAMissingPodGroup(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"in plain text": http.NotFound,
		"as a status": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusNotFound)
			_, _ = w.Write([]byte(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound", "details": {}, "code": 404}`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(answer)
			defer server.Close()
			client, err := New(&rest.Config{Host: server.URL})
			if err != nil {
				t.Fatal(err)
			}
			groups := podGroups{client, new(api.Why), map[string]api.PodTrouble{}}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}, Spec: corev1.PodSpec{SchedulingGroup: &corev1.PodSchedulingGroup{PodGroupName: new("group")}}}
			for range 2 {
				if trouble := groups.troubleOf(t.Context(), pod); trouble.Reason != reasonStarting {
					t.Errorf("got %+v", trouble)
				}
			}
			if notes := groups.why.Notes; len(notes) != 1 || !strings.Contains(notes[0], "PodGroup group, which could not be read") {
				t.Errorf("the notes are %q", notes)
			}
		})
	}
}
