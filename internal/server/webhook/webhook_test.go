package webhook

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server/webhook/entries"
)

func TestBadRequestsAreRefused(t *testing.T) {
	for _, c := range []struct {
		path, body string
		want       int
	}{
		{"/other", "{}", http.StatusNotFound},
		{entries.MutatePath, "{}", http.StatusBadRequest},
		{entries.ValidatePath, "text", http.StatusBadRequest},
		{entries.ValidatePath, `"` + strings.Repeat("a", maxReviewBytes), http.StatusRequestEntityTooLarge},
	} {
		recorder := httptest.NewRecorder()
		new(Hooks).ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, c.path, strings.NewReader(c.body)))
		if recorder.Code != c.want {
			t.Errorf("%s with %.10s: got status %d, want %d", c.path, c.body, recorder.Code, c.want)
		}
	}
}
