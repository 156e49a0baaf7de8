package webhook

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// A check that the shipped conditions leave out would never be made.
func TestTheShippedEntriesMatchWhatTheDescriptorChecks(t *testing.T) {
	text, err := os.ReadFile("../../../manifests/base/webhooks.yaml")
	if err != nil {
		t.Fatal(err)
	}
	kind, err := builtin.Kind("batch/job")
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var config registrationv1.MutatingWebhookConfiguration
		if err := yaml.UnmarshalStrict([]byte(document), &config); err != nil {
			t.Fatal(err)
		}
		shipped := config.Webhooks[0]
		want := jobEntry(shipped, shipped.Name, jobSubject(kind), metav1.LabelSelectorOpExists, config.Name == MutatingName)
		if diff := cmp.Diff(want, shipped); diff != "" {
			t.Errorf("%s (-want +shipped):\n%s", config.Name, diff)
		}
	}
}

func TestAnOddKeyIsQuotedInCEL(t *testing.T) {
	want := `object.?spec[?"a\"] || b"] != oldObject.?spec[?"a\"] || b"]`
	if got := fieldChanges(jsondoc.Pointer{"spec", `a"] || b`}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	for _, c := range []struct {
		path, body string
		want       int
	}{
		{"/other", "{}", http.StatusNotFound},
		{mutatePath, "{}", http.StatusBadRequest},
		{validatePath, "text", http.StatusBadRequest},
		{validatePath, `"` + strings.Repeat("a", largestReview), http.StatusRequestEntityTooLarge},
	} {
		recorder := httptest.NewRecorder()
		new(Hooks).ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, c.path, strings.NewReader(c.body)))
		if recorder.Code != c.want {
			t.Errorf("%s with %.10s: got status %d, want %d", c.path, c.body, recorder.Code, c.want)
		}
	}
}
