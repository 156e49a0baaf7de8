package cli

import (
	"io"
	"strings"
	"testing"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/sluice/sluice/internal/explain/api"
)

func TestOnlyTheWideTableRepeatsThatAJobWaitsForQuota(t *testing.T) {
	const fact = `flavor "a" has too little cpu free`
	const whole = `Waiting for quota in ClusterQueue "gpu": ` + fact
	for output, want := range map[format]string{"": fact, formatWide: whole} {
		var out strings.Builder
		l := &lister{session: &session{IOStreams: genericiooptions.IOStreams{Out: &out, ErrOut: io.Discard}}, output: output}
		err := l.printJobs(&api.Jobs{Items: []api.Job{{ClusterQueue: "gpu", State: api.Waiting, Cause: whole}}}, time.Now())
		if err != nil || !strings.HasSuffix(out.String(), "  "+want+"\n") {
			t.Errorf("with -o %q the table is %q (%v), want the cause %q", output, out.String(), err, want)
		}
	}
}
