package client

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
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
			groups := client.podGroupsIn(t.Context(), "team", new(api.Why))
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

func inGroup(group, node string) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team"},
		Spec:       corev1.PodSpec{NodeName: node, SchedulingGroup: &corev1.PodSchedulingGroup{PodGroupName: &group}},
	}
}

func TestPodsAreListedOnceForAllPodGroups(t *testing.T) {
	var lists atomic.Int32
	pods := corev1.PodList{Items: []corev1.Pod{inGroup("a", ""), inGroup("b", ""), inGroup("b", "node")}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, "/pods") {
			lists.Add(1)
			_ = json.NewEncoder(w).Encode(pods)
			return
		}
		fmt.Fprint(w, `{"spec": {"schedulingPolicy": {"gang": {"minCount": 3}}}}`)
	}))
	defer server.Close()
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	groups := client.podGroupsIn(t.Context(), "team", new(api.Why))
	for i, want := range []string{"PodGroup a needs 3 pods at once, and has 1", "PodGroup b needs 3 pods at once, and has 2"} {
		if got := groups.troubleOf(t.Context(), &pods.Items[i]).Message; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if lists.Load() != 1 {
		t.Errorf("the pods were listed %d times", lists.Load())
	}
}
