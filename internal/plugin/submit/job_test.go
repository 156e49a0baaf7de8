package submit

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLengthsAsPeopleTypeThem(t *testing.T) {
	const minute, hour, day, refused = 60, 3600, 86400, 0
	for text, want := range map[string]int32{
		"4h": 4 * hour, "90m": 90 * minute, "1.5h": 90 * minute, "30s": 30, "1d": day, "1d12h": 36 * hour, "24855d": 24855 * day,
		"1-00:00:00": day, "2-12": 60 * hour, "1-0:30": day + 30*minute, "4:00:00": 4 * hour, "100:00:05": 100*hour + 5,
		"90": refused, "4:00": refused, "0": refused, "0d": refused, "-1h": refused, "1d12": refused, "24856d": refused, "4 hours": refused, "": refused,
	} {
		if got, err := ParseTime(text); got != want || (err != nil) != (want == refused) {
			t.Errorf("%q is %d and %v, want %d", text, got, err, want)
		}
	}
}

func TestKubernetesIsKeptFromRewritingACommand(t *testing.T) {
	command := []string{"sh", "-c", `echo "$HOME" 'a b' $$ $(X)`, "--rank=$(JOB_COMPLETION_INDEX)"}
	for pods, rank := range map[int32]string{1: "--rank=0", 2: "--rank=$(JOB_COMPLETION_INDEX)"} {
		job, err := Request{Name: "job", Image: "busybox", Pods: pods, Command: command}.Job()
		if err != nil {
			t.Fatal(err)
		}
		want := []string{"sh", "-c", `echo "$HOME" 'a b' $$$$ $$(X)`, rank}
		if diff := cmp.Diff(want, job.Spec.Template.Spec.Containers[0].Command); diff != "" {
			t.Errorf("with %d pods: %s", pods, diff)
		}
	}
}

func TestOddInputIsTakenOrItsFaultIsNamed(t *testing.T) {
	for _, c := range []struct {
		edit  func(*Request)
		cause string
	}{
		{func(r *Request) { r.Memory, r.CPUs, r.GPUs = "16G", "500m", 0 }, ""},
		{func(r *Request) { r.Memory = "16GB" }, "as in 512Mi or 16Gi"},
		{func(r *Request) { r.Memory = "512m" }, "at least 1Mi"},
		{func(r *Request) { r.Name = "Train" }, "lower-case"},
		{func(r *Request) { r.Command = []string{"python train.py"} }, "leave out the quotes"},
	} {
		request := Request{Name: "job", Image: "busybox", Pods: 1}
		c.edit(&request)
		if err := request.Check(); (err == nil) != (c.cause == "") || err != nil && !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%+v: got %v, want %q", request, err, c.cause)
		}
	}
}
