package dashboard

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
)

func TestUsersAreCountedAsTheirCapsCount(t *testing.T) {
	job := func(user, queue string, state api.State, reason string) api.Job {
		return api.Job{User: user, ClusterQueue: queue, State: state, Reason: reason, Requests: corev1.ResourceList{"cpu": resource.MustParse("1500m")}}
	}
	queues := &api.Queues{
		Items: []api.Queue{{Kind: api.ClusterQueue, Name: "capped", PerUser: &sluice.UserCaps{}}, {Kind: api.LocalQueue, Name: "capped"}},
		Budgets: []api.Budget{
			{ClusterQueue: "capped", Budget: sluice.Budget{Per: sluice.PerUser, Name: "b"}},
			{ClusterQueue: "capped", Budget: sluice.Budget{Per: sluice.PerUser}},
		},
	}
	var got []string
	for _, row := range sumByUser(queues, []api.Job{
		job("", "capped", api.Waiting, ""), job("b", "open", api.Running, ""),
		job("b", "capped", api.Running, ""), job("b", "capped", api.Stopping, api.ReasonHeld),
		job("b", "capped", api.Never, ""), job("b", "capped", api.Blocked, api.ReasonHeld), job("b", "capped", api.Blocked, api.ReasonTimedOut),
	}) {
		got = append(got, fmt.Sprintf("%q in %s: %d run, %d wait, %d held, %s cpu, caps %t, %d budgets",
			row.User, row.ClusterQueue, row.Running, row.Waiting, row.Held, row.Used.Cpu(), row.Caps != nil, len(row.Budgets)))
	}
	want := []string{
		`"b" in capped: 2 run, 1 wait, 2 held, 3 cpu, caps true, 1 budgets`,
		`"b" in open: 1 run, 0 wait, 0 held, 1500m cpu, caps false, 0 budgets`,
		`"" in capped: 0 run, 1 wait, 0 held, 0 cpu, caps false, 0 budgets`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
