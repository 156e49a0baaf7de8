package migrate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The server loses one pod after each list. The last is that of another Deployment.
func TestStopWaitsForThePodsOfItsDeploymentAlone(t *testing.T) {
	owned := func(name, kind, owner string) string {
		return fmt.Sprintf(`{"metadata": {"name": %q, "uid": %[1]q, "ownerReferences": [{"kind": %q, "name": %q, "uid": %[3]q, "controller": true}]}}`, name, kind, owner)
	}
	for _, set := range []string{"cut-short", "deleted"} {
		pods := []string{owned("ours", "ReplicaSet", set), owned("theirs", "ReplicaSet", "operator-2")}
		var lists atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			switch path.Base(r.URL.Path) {
			case "pods":
				_, _ = fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(pods[min(lists.Add(1)-1, 2):], ","))
			case "replicasets":
				_, _ = fmt.Fprintf(w, `{"items": [%s, %s]}`, owned("cut-short", "Deployment", "operator"), owned("operator-2", "Deployment", "other"))
			default:
				_, _ = fmt.Fprint(w, `{"metadata": {"uid": "operator"}, "spec": {"selector": {"matchLabels": {"app": "a"}}}}`)
			}
		}))
		t.Cleanup(server.Close)
		m := &Migration{opts: Options{Timeout: time.Minute}, kube: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})}
		if err := m.stop(t.Context(), operatorRef{Namespace: "a", Deployment: "operator"}); err != nil || lists.Load() != 2 {
			t.Errorf("with a pod of ReplicaSet %s it ends after %d lists, want 2: %v", set, lists.Load(), err)
		}
	}
}
