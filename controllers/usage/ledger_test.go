package usage

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	_ "github.com/sluice/sluice/test/fixedseed"
)

func TestARunIsSplitBetweenMonthsAndThenNothingIsWritten(t *testing.T) {
	w := newWorld()
	w.admit("a", "cpu", "500m")
	w.now += 131
	w.edit("a", succeed)
	w.remove("a")
	w.checkpoint(w.now+60, stored)
	w.want(t, "2026-01 spot cpu 50", "2026-02 spot cpu 15500e-3")
	if w.checkpoint(w.now+120, stored) || len(w.meter.queues()) > 0 {
		t.Error("an idle queue is written or remembered")
	}
}

func TestANewLeaderCountsWhatIsStored(t *testing.T) {
	w := newWorld()
	for _, uid := range []types.UID{"runs", "finishes", "goes"} {
		w.admit(uid, "cpu", "1")
	}
	w.checkpoint(w.now+10, stored)
	w.now += 15
	w.edit("finishes", succeed)
	w.remove("goes")
	w.now += 5
	w.restart()
	w.checkpoint(w.now, stored)
	w.want(t, fmt.Sprint("2026-01 spot cpu ", 20+15+15))
}

func TestSumsStayExactBeyond64Bits(t *testing.T) {
	w := newWorld()
	w.now = february
	w.admit("a", "memory", "1P")
	w.checkpoint(february+1e6, stored)
	w.want(t, "2026-02 spot memory 1e21")
	w.checkpoint(february+1e6+1, stored)
	w.want(t, "2026-02 spot memory 1000001e15")
}
