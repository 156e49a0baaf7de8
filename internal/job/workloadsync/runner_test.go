package workloadsync

import (
	"context"
	"errors"
	"strings"
	"testing"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
)

func TestWhatEndsAPlan(t *testing.T) {
	failure, wl := errors.New("failure"), new(kueue.Workload)
	for name, test := range map[string]struct {
		// A string is a step of the controller's, which ends its plan if it is "end".
		plans   []Plan
		want    string
		wantErr error
	}{
		"nothing":                  {[]Plan{{"a", nil, Plan{"b", Plan(nil)}, Wait{}, "c"}}, "a b c", nil},
		"a check, however nested":  {[]Plan{{"a", Plan{"end", "b"}, "c"}}, "a end", nil},
		"but only its own plan":    {[]Plan{{"end", "a"}, {"b"}}, "end b", nil},
		"a status, even if equal":  {[]Plan{{WriteStatus{Read: wl, Want: wl}, "a"}}, "", nil},
		"not an error in the plan": {[]Plan{{failure, "a"}}, "a", failure},
	} {
		var done []string
		err := new(Runner[string]).Run(t.Context(), "key", func(_ context.Context, step Step) (bool, error) {
			done = append(done, step.(string))
			return step != "end", nil
		}, test.plans...)
		if got := strings.Join(done, " "); got != test.want || !errors.Is(err, test.wantErr) {
			t.Errorf("%s: did %q with error %v, want %q with %v", name, got, err, test.want, test.wantErr)
		}
	}
}
