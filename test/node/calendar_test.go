//go:build node

package node

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/integration/harness"
)

func TestAJobSavesItsWorkForMaintenanceAndTheNextOneWaitsForItsEnd(t *testing.T) {
	e := newEnv(suite.Parallel(t))
	// No other test's flavor names this label, so the reservation leaves their jobs alone.
	harness.Create(e.Env, e.Kueue.ResourceFlavors(), &kueue.ResourceFlavor{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name("linux")},
		Spec:       kueue.ResourceFlavorSpec{NodeLabels: map[string]string{corev1.LabelOSStable: "linux"}},
	})
	e.ClusterQueue("main", e.Quota("linux", "cpu=20m"))
	e.LocalQueue("main", "main")
	e.Job("trainer", "main", script(trainer), longGrace)
	e.awaitNotes("start trainer")
	e.Job("report", "main", harness.Annotation("sluice.dev/after", "job/trainer"), script("note start report; note end report"))
	e.wantWhy("job/report", "job/trainer")

	reservations := e.Objects("nodereservations.v1alpha1.sluice.dev").Cluster()
	reservations.Create(fmt.Sprintf(`{apiVersion: sluice.dev/v1alpha1, kind: NodeReservation, metadata: {name: %s},
		spec: {nodeSelector: {matchLabels: {%s: linux}}, until: %q}}`, e.Name("repair"), corev1.LabelOSStable, time.Now().Add(time.Hour).Format(time.RFC3339)))
	e.awaitNotes("stop trainer")
	e.signal("save")
	e.awaitNotes("end trainer")
	e.wantWhy("job/trainer", "job/trainer is waiting", "NodeReservation")
	e.wantJournal("start trainer", "stop trainer", "end trainer")

	reservations.Delete(e.Name("repair"))
	e.awaitEnd("report", batchv1.JobComplete)
	e.wantJournal("start trainer", "stop trainer", "end trainer", "resume trainer from step 7", "start report", "end report")
}
