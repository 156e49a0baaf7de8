// Command bench measures Sluice, and a peer if it is given one, on a real control plane. In most scenarios
// it stands in for the controllers of the jobs. docs/performance.md explains the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/test/cluster"
)

// plan is what the flags ask for.
type plan struct {
	runs                             int
	scenarios                        string
	churn, backlog, handOvers, burst int
	large                            int
	scale                            float64
	seed                             uint64
	peer                             cluster.Peer
	peerOnly, limits                 bool
	pprof                            string
	timeout, budget                  time.Duration
}

func main() {
	var p plan
	flag.IntVar(&p.runs, "runs", 3, "Runs of each scenario")
	flag.StringVar(&p.scenarios, "scenarios", scenarioNames(), "Which scenarios to run")
	flag.BoolVar(&p.limits, "limits", true, "Also measure the API server's limit for each load")
	flag.Float64Var(&p.scale, "scale", 1, "Multiplies the sizes of the scenarios that have no flag for theirs")
	flag.Uint64Var(&p.seed, "seed", 1, "Chooses the queues, jobs and history of the commands scenario")
	flag.IntVar(&p.churn, "churn", 2000, "Jobs in the churn scenario. The limit is measured with half as many")
	flag.IntVar(&p.backlog, "backlog", 5000, "Waiting Jobs in the backlog and why scenarios")
	flag.IntVar(&p.handOvers, "hand-overs", 21, "Hand-overs in the backlog scenario, and growths of each Job in the elastic one")
	flag.IntVar(&p.large, "large", 1000, "Pods of the large Job in the elastic scenario")
	flag.IntVar(&p.burst, "burst", 1000, "Jobs for which quota arrives at once in the backlog scenario")
	flag.StringVar(&p.peer.Binary, "peer-binary", "", "Another operator to measure")
	flag.StringVar(&p.peer.Manifests, "peer-manifests", "", "Its manifests, in one file")
	flag.BoolVar(&p.peerOnly, "peer-only", false, "Leave Sluice and the limits out")
	flag.StringVar(&p.pprof, "pprof", "", "Where the operator serves profiles, such as 127.0.0.1:6060")
	flag.DurationVar(&p.timeout, "timeout", time.Hour, "Limit for one run of one scenario")
	flag.DurationVar(&p.budget, "budget", 0, "Leave out the repeated runs that would end later than this after the start")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	all, err := p.execute(ctx)
	all.print(os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (p plan) check() error {
	for name := range strings.SplitSeq(p.scenarios, ",") {
		if _, ok := findScenario(name); !ok {
			return fmt.Errorf("there is no scenario %q: choose from %s", name, scenarioNames())
		}
	}
	switch {
	case runtime.GOOS != "linux":
		return errors.New("it needs Linux, where /proc tells a process's CPU time and peak memory")
	case (p.peer.Binary == "") != (p.peer.Manifests == "") || p.peerOnly && p.peer.Binary == "":
		return errors.New("a peer needs both -peer-binary and -peer-manifests")
	case min(p.runs, p.churn/2, p.handOvers, p.burst, p.large) < 1:
		return errors.New("-runs, -hand-overs, -burst and -large must be at least 1, and -churn at least 2")
	case p.scale <= 0:
		return errors.New("-scale must be above 0")
	case p.backlog < p.handOvers+p.burst+2:
		return errors.New("-backlog must be at least 2 more than the sum of -hand-overs and -burst")
	}
	return nil
}

// size scales the usual size of a load.
func (p plan) size(usual int) int { return max(2, int(float64(usual)*p.scale)) }

// turn is one scenario for one subject.
type turn struct {
	scenario scenario
	who      subject
}

// turns lets the subjects alternate, so that a machine that slows down slows all.
func (p plan) turns() (turns []turn) {
	for name := range strings.SplitSeq(p.scenarios, ",") {
		s, _ := findScenario(name)
		if !p.peerOnly {
			turns = append(turns, turn{s, sluice})
		}
		if p.peer.Binary != "" && !s.sluiceOnly {
			turns = append(turns, turn{s, peer})
		}
		if p.limits && s.limit && !p.peerOnly {
			turns = append(turns, turn{s, nobody})
		}
	}
	return turns
}

// execute prints the figures of each run as it ends. One that fails or is interrupted does not lose the others.
func (p plan) execute(ctx context.Context) (results, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	all, took, began := results{}, map[int]time.Duration{}, time.Now()
	var failures []error
	for run := 1; run <= p.runs; run++ {
		for i, t := range p.turns() {
			title, turnBegan := fmt.Sprintf("Run %d, %s, %s", run, t.scenario.name, t.who), time.Now()
			if ctx.Err() != nil || run > 1 && p.budget > 0 && time.Since(began)+took[i] > p.budget {
				fmt.Println(title + ", left out")
				continue
			}
			limited, cancel := context.WithTimeout(ctx, p.timeout)
			measured, err := t.scenario.run(limited, p, t.who)
			cancel()
			took[i] = time.Since(turnBegan)
			fmt.Printf("%s, took %s\n", title, took[i].Round(time.Second))
			measured.print(os.Stdout)
			all.add(t.who, measured)
			if err != nil {
				fmt.Println("  failed:", err)
				failures = append(failures, fmt.Errorf("%s: %w", title, err))
			}
		}
	}
	return all, errors.Join(append(failures, ctx.Err())...)
}
