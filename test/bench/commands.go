package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// The usual size. The second is ten times that.
	usualQueues, usualJobs, usualRecords, usualFileJobs = 30, 500, 10_000, 1000
	usualNodes                                          = 500
	callsOfEach                                         = 3
	// oldestCopy is longer than the operator keeps a copy of its state.
	oldestCopy = 2 * time.Minute
)

// commandFigures are declared as they are first measured, since there is one for each call and size.
var commandFigures = map[string]figure{}

func commandFigure(name string) figure {
	if _, known := commandFigures[name]; !known {
		commandFigures[name] = lower(name)
	}
	return commandFigures[name]
}

// call is one command, request of the dashboard or scrape.
type call struct {
	name string
	do   func(context.Context) (string, error)
	// The output must have want that many times, or at all if times is 0.
	want  string
	times int
	// once is for a call that is slow, or that is to find nothing cached.
	once bool
}

// commands times what people see of a cluster, at a usual size and then at ten times that.
func commands(ctx context.Context, p plan, who subject) (_ figures, err error) {
	d, err := newDriver(ctx, p, who)
	if err != nil {
		return nil, err
	}
	defer func() { err = d.stop(err) }()
	filler, err := newSiteFiller(ctx, d, p.seed)
	if err != nil {
		return nil, err
	}
	v, err := newViewer(ctx, d, filler.member)
	if err != nil {
		return nil, err
	}
	defer v.stop()
	f := figures{}
	for _, size := range []struct {
		name  string
		times int
	}{{"usual", 1}, {"tenfold", 10}} {
		queues, fileJobs := p.size(size.times*usualQueues), p.size(size.times*usualFileJobs)
		if err := filler.growNodesTo(ctx, p.size(size.times*usualNodes)); err != nil {
			return f, err
		}
		if err := filler.growTo(ctx, queues, p.size(size.times*usualJobs), p.size(size.times*usualRecords)); err != nil {
			return f, err
		}
		manifests, err := newSite(p.seed).manifests(queues, fileJobs)
		if err != nil {
			return f, err
		}
		file := filepath.Join(d.cluster.Dir, "site.yaml")
		if err := os.WriteFile(file, manifests, 0o600); err != nil {
			return f, err
		}
		for _, c := range callsOf(v, filler, file, fileJobs) {
			took, err := c.time(ctx)
			if err != nil {
				return f, fmt.Errorf("%s: %w", c.name, err)
			}
			f[commandFigure(fmt.Sprintf("Commands, %s: %s, ms", size.name, c.name))] = took
		}
	}
	return f, nil
}

func callsOf(v *viewer, s *siteFiller, file string, fileJobs int) []call {
	member := func(args ...string) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) { return v.asMember(ctx, args...) }
	}
	admin := func(args ...string) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) { return v.asAdmin(ctx, args...) }
	}
	page := func(path string) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) { return v.fromDashboard(ctx, path) }
	}
	submit := []string{"submit", "trial", "--dry-run", "--queue", queueName(0), "--image", "busybox", "--gpus", "1", "--time", "1h", "--", "true"}
	return []call{
		{name: "start of the plugin", do: admin("--version"), want: "version"},
		{name: "queues, first after a rest", do: member("queues"), want: "localqueue/", once: true},
		{name: "why, first after a rest", do: member("why", "job/"+s.waiting.job), want: "at position", once: true},
		{name: "why, waiting", do: member("why", "job/"+s.waiting.job), want: "at position"},
		{name: "why, admitted", do: member("why", "job/"+s.admitted), want: "Admitted by"},
		{name: "why, gone", do: member("why", "job/"+s.gone), want: "no longer exists"},
		{name: "jobs", do: member("jobs"), want: "\njob/", times: s.ownJobs},
		{name: "jobs -A", do: admin("jobs", "-A"), want: " job/job-", times: s.jobs},
		{name: "queues -A", do: admin("queues", "-A"), want: "clusterqueue/", times: s.queues},
		{name: "nodes", do: admin("nodes"), want: siteGPU},
		{name: "rules", do: member("rules"), want: "in ClusterQueue"},
		{name: "submit --dry-run", do: member(submit...), want: "would be submitted"},
		{name: "dashboard, nodes", do: page("/nodes"), want: siteGPU},
		{name: "dashboard, queues", do: page("/queues"), want: `"kind":"ClusterQueue"`, times: s.queues},
		{name: "dashboard, one queue", do: page("/queues/" + queueName(0)), want: `"workloadUID"`},
		{name: "dashboard, jobs", do: page("/jobs"), want: `"workloadUID"`, times: s.jobs},
		{name: "dashboard, one job", do: page("/jobs/" + teamName(0) + "/" + s.waiting.workload), want: `"position"`},
		{name: "dashboard, usage", do: page("/usage"), want: `"resourceHours"`},
		{name: "usage", do: member("usage"), want: "TOTAL"},
		{name: "usage -A --by user", do: admin("usage", "-A", "--by", "user"), want: "researcher-"},
		{name: "history", do: member("history"), want: s.gone, times: 1},
		{name: "history -A of a month", do: admin("history", "-A", "--since", "31d"), want: siteGPU + "=", times: s.records, once: true},
		{name: "scrape", do: v.scrape, want: "\nkueue_cluster_queue_info{", times: s.queues},
		{name: "simulate --live -A", do: admin("simulate", "--live", "-A", "-o", "json"), want: `"outcome"`, times: s.jobs, once: true},
		{name: "simulate -f", do: admin("simulate", "-f", file), want: " job/job-", times: fileJobs, once: true},
	}
}

// time returns the median in milliseconds. An answer may rest on a copy that the operator made before the cluster grew, so a wrong
// one is asked for again for a while, and its time is not counted.
func (c call) time(ctx context.Context) (float64, error) {
	var times []float64
	for first := time.Now(); len(times) == 0 || !c.once && len(times) < callsOfEach; {
		began := time.Now()
		out, err := c.do(ctx)
		took := time.Since(began)
		switch found := strings.Count(out, c.want); {
		case err != nil:
			return 0, err
		case found > 0 && (c.times == 0 || found == c.times):
			times = append(times, milliseconds(took))
		case time.Since(first) > oldestCopy:
			return 0, fmt.Errorf("it has %q %d times, and not %d:\n%.2000s", c.want, found, max(c.times, 1), out)
		default:
			time.Sleep(time.Second)
		}
	}
	return median(times), nil
}
