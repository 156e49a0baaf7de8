package faults

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"
)

type kind string

const (
	none       kind = ""
	refuse     kind = "refused"
	throttle   kind = "throttled"
	loseReply  kind = "reply lost"
	delayWatch kind = "watch delayed"
	cutWatch   kind = "watch cut"
	expire     kind = "watch expired"
	killBefore kind = "killed before"
	killAfter  kind = "killed after"
	away       kind = "API server away"
	noLease    kind = "Lease refused"
	hang       kind = "never answered"
)

// fault is what befalls one request. Those of watches are set off by a write too, which is when they hurt.
type fault struct {
	kind kind
	// code is the status that the operator gets. A lost reply without one is a broken stream.
	code int
	// retryAfter tells the client to repeat a throttled request by itself.
	retryAfter bool
	// The watches of the resource watch stand still for the time stall. With away and noLease, its requests fail instead.
	watch string
	stall time.Duration
}

func (f fault) String() string {
	text := string(f.kind)
	if f.code != 0 {
		text += fmt.Sprintf(" with %d", f.code)
	}
	if f.stall > 0 {
		text += fmt.Sprintf(", %s %s late", f.watch, f.stall)
	}
	return text
}

// request is the same in every run in which it occurs: it has no UID, version, time or generated name.
type request struct {
	method string
	// resource has the form "workloads" or "workloads/status".
	resource, name string
	// nth counts the requests that agree in all else, from 1.
	nth int
}

func (r request) String() string {
	return fmt.Sprintf("%s %s %s #%d", r.method, r.resource, r.name, r.nth)
}

// plan says what befalls a request. It keeps no state, so the order in which requests arrive changes nothing.
type plan func(request) fault

func noFaults(request) fault { return fault{} }

// killAtEveryWrite kills the leader before each write of a job's life, and its successor after the same write.
func killAtEveryWrite(r request) fault {
	switch {
	case r.method == http.MethodGet || !partOfLife(r.resource):
		return fault{}
	case r.nth%2 == 1:
		return fault{kind: killBefore}
	default:
		return fault{kind: killAfter}
	}
}

// partOfLife leaves out events, and the writes to queues and flavors.
func partOfLife(resource string) bool {
	return slices.Contains([]string{"workloads", "jobs", "pods", "statefulsets", "leaderworkersets"}, base(resource))
}

// everything stands for all resources.
const everything = "*"

const longestStall = 1500 * time.Millisecond

// atRandom gives that share of the requests a fault.
func atRandom(seed uint64, share float64) plan {
	return func(r request) fault {
		dice := diceFor(seed, r.String())
		if dice.Float64() >= share {
			return fault{}
		}
		// The resource that is written comes most often, since a stale copy of it tempts most.
		watch := pick(dice, base(r.resource), base(r.resource), "workloads", "jobs", "pods")
		stall := time.Duration(1+dice.Int64N(longestStall.Milliseconds())) * time.Millisecond
		roll := dice.IntN(100)
		switch {
		case roll < 25:
			return fault{kind: refuse, code: pick(dice, http.StatusForbidden, http.StatusConflict, http.StatusUnprocessableEntity,
				http.StatusInternalServerError, http.StatusServiceUnavailable)}
		case roll < 40:
			return fault{kind: throttle, code: http.StatusTooManyRequests, retryAfter: pick(dice, true, false)}
		case r.method == http.MethodGet:
			return fault{}
		case roll < 70:
			// What loses a reply often holds up the watch that would tell the outcome.
			return fault{kind: loseReply, code: pick(dice, 0, http.StatusGatewayTimeout), watch: base(r.resource), stall: pick(dice, 0, stall)}
		case roll < 73:
			return fault{kind: away, watch: everything, stall: 3 * stall}
		case roll < 76:
			return fault{kind: noLease, watch: "leases", stall: 3 * stall}
		case roll < 82:
			return fault{kind: delayWatch, watch: watch, stall: stall}
		case roll < 88:
			return fault{kind: cutWatch, watch: watch, stall: stall}
		case roll < 93:
			return fault{kind: expire, watch: watch, stall: stall}
		default:
			// With a stall, the standby takes over on a cache that lacks its predecessor's last writes.
			return fault{kind: pick(dice, killBefore, killAfter), watch: watch, stall: pick(dice, 0, stall)}
		}
	}
}

// diceFor returns the random numbers that a seed gives to one subject.
func diceFor(seed uint64, subject string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%d %s", seed, subject))))
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }
