package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAV1beta1FileKeepsItsMeaning(t *testing.T) {
	const off = "featureGates: {DisableWaitForPodsReady: true}\n"
	parse := func(version, text string) *Settings {
		t.Helper()
		s, err := Parse([]byte("apiVersion: "+version+"\nkind: Configuration\n"+text), Built{Frameworks: []string{"batch/job"}})
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	for _, test := range []struct{ old, current, notice string }{
		{"", off, "v1beta1 is deprecated"},
		{"waitForPodsReady: {enable: true, timeout: 5m}", "waitForPodsReady: {timeout: 5m, blockAdmission: true}", ""},
		{"waitForPodsReady: {enable: true, blockAdmission: false}", "", ""},
		{"waitForPodsReady: {timeout: 5m}", off, "waitForPodsReady: no effect"},
		{"fairSharing: {enable: true}", off + "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}", ""},
		{"fairSharing: {enable: false, preemptionStrategies: [LessThanInitialShare]}", off, "fairSharing: no effect"},
		{"queueVisibility: {updateIntervalSeconds: 5}", off, "queueVisibility: no effect"},
		{"integrations: {podOptions: {namespaceSelector: {}}}", off, "integrations.podOptions: no effect"},
	} {
		old, current := parse(oldAPIVersion, test.old), parse(apiVersion, test.current)
		if notices := fmt.Sprint(old.Notices); !strings.Contains(notices, test.notice) {
			t.Errorf("%s: got the notices %q, want %q", test.old, notices, test.notice)
		}
		old.Notices = nil
		var got, want strings.Builder
		if old.Print(&got) != nil || current.Print(&want) != nil || got.String() != want.String() {
			t.Errorf("%s (-want +got):\n%s", test.old, cmp.Diff(want.String(), got.String()))
		}
	}
}
