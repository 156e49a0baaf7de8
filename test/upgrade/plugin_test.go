package upgrade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/test/integration/harness"
)

// plugin runs the released kubectl sluice in a test's namespace, as somebody who has one of the shipped roles.
type plugin struct {
	*harness.Env
	user string
}

func newPlugin(e *harness.Env, role string) plugin {
	e.T.Helper()
	p := plugin{e, e.Name(role)}
	binding := "rolebinding"
	if role == "sluice-batch-admin" {
		binding = "clusterrolebinding"
	}
	_, err := e.Cluster.Kubectl(e.Ctx, "create", binding, p.user, "--namespace="+e.Namespace, "--clusterrole="+role, "--user="+p.user)
	e.Must(err)
	e.Eventually("the role to take effect", func() error {
		_, err := p.run("usage")
		return err
	})
	return p
}

func (p plugin) run(command string) (string, error) {
	args := append(strings.Fields(command), "--namespace="+p.Namespace, "--as="+p.user)
	cmd := exec.CommandContext(p.Ctx, filepath.Join(release, "kubectl-sluice"), args...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = []string{"KUBECONFIG=" + p.Cluster.Kubeconfig, "HOME=" + p.Cluster.Dir}, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl sluice %s: %w\n%s%s", command, err, out, &stderr)
	}
	return string(out), nil
}

func (p plugin) decode(result any, command string) error {
	out, err := p.run(command + " --output=json")
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(out), result)
}

// facts are the values in a JSON result by their paths, such as "items.0.state".
type facts map[string]string

// mayChange names the fields of which only the presence is promised to stay: sentences, the present time, and estimates.
var mayChange = []string{"time", "assumptions", "cause", "nextStep", "notes", "unknownStart", "message", "estimatedStart", "estimatedEnd", "runs"}

func (f facts) add(path []string, value any) {
	key := strings.Join(path, ".")
	if len(path) > 0 && slices.Contains(mayChange, path[len(path)-1]) {
		f[key] = "present"
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			f.add(append(path, name), field)
		}
	case []any:
		for i, item := range value {
			f.add(append(path, fmt.Sprint(i)), item)
		}
	default:
		f[key] = fmt.Sprint(value)
	}
}

// want waits until the operator answers a command with those facts among others, and returns them all.
func (p plugin) want(command string, want facts) (all facts) {
	p.T.Helper()
	p.Eventually("the result of "+command, func() error {
		var result map[string]any
		if err := p.decode(&result, command); err != nil {
			return err
		}
		if why, ok := result["unanswered"]; ok {
			return fmt.Errorf("the operator did not answer: %v", why)
		}
		all = facts{}
		all.add(nil, result)
		got := maps.Clone(all)
		maps.DeleteFunc(got, func(path, _ string) bool { return want[path] == "" })
		return harness.Differ(got, want)
	})
	return all
}

func pluginAnswers(e *harness.Env) func() {
	user, admin := newPlugin(e, "sluice-batch-user"), newPlugin(e, "sluice-batch-admin")
	e.Queue("main", "cpu=2", e.InCohort("all"))
	e.Job("a-running", "main", harness.Requests("cpu=2"), harness.Label("kueue.x-k8s.io/max-exec-time-seconds", "7200"))
	e.WantCondition("a-running", is("PodsReady"))
	for _, name := range []string{"b-waiting", "c-waiting"} {
		e.Job(name, "main", harness.Requests("cpu=2"))
		e.WantWaiting(name, "cpu")
	}
	questions := []struct {
		by      plugin
		command string
		facts   facts
		text    string
	}{
		{user, "why job/a-running", facts{"kind": "Why", "state": "Running", "requests.cpu": "2"}, "job/a-running is running"},
		{user, "why job/b-waiting", facts{"state": "Waiting", "position": "1", "estimatedStart": "present", "needs.0.free": "0", "holders.items.0.job.name": "a-running"}, "at position 1"},
		{user, "why job/c-waiting", facts{"position": "2", "blocker.job.name": "b-waiting", "ahead.count": "1"}, "at position 2"},
		{user, "jobs", facts{"kind": "JobList", "items.0.state": "Running", "items.2.job.name": "c-waiting", "items.2.position": "2"}, "job/c-waiting"},
		{user, "queues", facts{"kind": "QueueList", "items.0.kind": "Cohort", "items.1.waiting": "2", "items.2.quotas.0.used": "2"}, "localqueue/main"},
		{admin, "simulate --live", facts{"kind": "Simulation", "jobs.0.outcome": "Running", "jobs.1.outcome": "Waits", "jobs.2.outcome": "Unknown"}, "job/c-waiting"},
	}
	for i, q := range questions {
		// From here on, all that the release answered is wanted.
		questions[i].facts = q.by.want(q.command, q.facts)
	}
	return func() {
		for _, q := range questions {
			q.by.want(q.command, q.facts)
			if out, err := q.by.run(q.command); err != nil || !strings.Contains(out, q.text) {
				e.T.Errorf("want %q from %s, got %v:\n%s", q.text, q.command, err, out)
			}
		}
	}
}

// pluginHolds covers both forms of a hold: a user annotates the job, and an administrator deactivates its Workload.
func pluginHolds(e *harness.Env) func() {
	holders := map[string]plugin{"by-user": newPlugin(e, "sluice-batch-user"), "by-admin": newPlugin(e, "sluice-batch-admin")}
	change := func(p plugin, verb, object string) {
		e.T.Helper()
		p.want(verb+" "+object, facts{"kind": "HoldList", "items.0.held": fmt.Sprint(verb == "hold"), "items.0.changed": "true"})
	}
	hold := func(job string) {
		e.T.Helper()
		change(holders[job], "hold", "job/"+job)
		e.WantWaiting(job, "")
		holders[job].want("why job/"+job, facts{"state": "Blocked"})
	}
	e.Queue("main", "cpu=2")
	for job := range holders {
		e.Run(job, "main")
		hold(job)
	}
	e.WantPods(0, 0)
	return func() {
		for job, holder := range holders {
			change(holder, "release", "job/"+job)
			e.WantRunning(job)
			hold(job)
		}
		admin := holders["by-admin"]
		change(admin, "hold", "localqueue/main")
		e.Eventually("the LocalQueue to be inactive", func() error {
			return harness.Condition{Type: "Active", Status: "False"}.In(harness.Get(e, e.Kueue.LocalQueues(e.Namespace), "main").Status.Conditions)
		})
		change(admin, "release", "job/by-admin")
		e.Settle()
		e.WantSuspended("by-admin")
		change(admin, "release", "localqueue/main")
		e.WantRunning("by-admin")
	}
}
