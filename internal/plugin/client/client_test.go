package client

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/sluice/sluice/internal/explain/api"
)

func TestAMissingNamespaceIsNotBlamedOnTheOperator(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if !strings.HasSuffix(r.URL.Path, "/namespaces/typo/queuereviews") {
			_, _ = w.Write([]byte("{}"))
			return
		}
		status := apierrors.NewNotFound(corev1.Resource("namespaces"), "typo").ErrStatus
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(http.StatusNotFound)
		_ = json.NewEncoder(w).Encode(status)
	}))
	defer server.Close()
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	for _, all := range []bool{false, true} {
		scope := Scope{Namespace: "typo", AllNamespaces: all}
		_, jobsErr := client.Jobs(t.Context(), scope, api.Filter{})
		_, queuesErr := client.Queues(t.Context(), scope)
		for _, err := range []error{jobsErr, queuesErr} {
			if all && err != nil || !all && (err == nil || err.Error() != `namespaces "typo" not found`) {
				t.Errorf("with AllNamespaces %t: got the error %v", all, err)
			}
		}
	}
}
