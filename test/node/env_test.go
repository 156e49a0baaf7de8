//go:build node

package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/sluice/sluice/test/integration/harness"
)

// prelude comes before each container's script. All containers of a test share a folder with it. They append lines to
// a journal there, whose order is the order in which things really happened, and wait for the test to create files.
const prelude = `set -e
cd "/shared/$NAMESPACE"
note() { echo "$*" >>journal; }
await() { until [ -e "$1" ]; do sleep 0.2; done; }
`

// env is the harness' environment, with what tests of real containers need.
type env struct {
	*harness.Env
	pods   coreclient.PodInterface
	shared string
}

func newEnv(base *harness.Env) *env {
	base.T.Helper()
	e := &env{Env: base, pods: base.Kube.CoreV1().Pods(base.Namespace), shared: filepath.Join(folder, "shared", base.Namespace)}
	e.Must(os.MkdirAll(e.shared, 0o700))
	e.T.Cleanup(func() {
		if e.T.Failed() {
			e.T.Logf("the containers' journal: %q", e.journal())
		}
	})
	e.await("the namespace's service account", func() error {
		_, err := e.Kube.CoreV1().ServiceAccounts(e.Namespace).Get(e.Ctx, "default", metav1.GetOptions{})
		return err
	})
	return e
}

// container runs a shell script. It asks for so little that the node has room for every test at once,
// and only Sluice can keep a pod waiting.
func container(name, script string) corev1.Container {
	return corev1.Container{
		Name: name, Image: busybox, Command: []string{"sh", "-c", prelude + script},
		Env:          []corev1.EnvVar{{Name: "NAMESPACE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}}},
		Resources:    corev1.ResourceRequirements{Requests: harness.Resources("cpu=10m")},
		VolumeMounts: []corev1.VolumeMount{{Name: "shared", MountPath: "/shared"}},
	}
}

// containers gives a Job's pods these containers, and the shared folder.
func containers(list ...corev1.Container) harness.JobOption {
	return func(job *batchv1.Job) {
		spec := &job.Spec.Template.Spec
		spec.Containers = list
		spec.Volumes = []corev1.Volume{{Name: "shared", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: filepath.Join(folder, "shared")}}}}
	}
}

// script gives a Job's pods one container, which requests 10m of a CPU.
func script(text string) harness.JobOption { return containers(container("main", text)) }

// untilSignalled is a script that notes its start, and its end once the test has called signal(name).
func untilSignalled(name string) harness.JobOption {
	return script(fmt.Sprintf("note start %[1]s; await %[1]s; note end %[1]s", name))
}

// pod creates a plain pod that has the metadata and the template of harness.NewJob.
func (e *env) pod(name, queue string, opts ...harness.JobOption) *corev1.Pod {
	e.T.Helper()
	job := harness.NewJob(name, queue, opts...)
	return harness.Create(e.Env, e.pods, &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec})
}

// await is Eventually with the patience that containers need.
func (e *env) await(what string, check func() error) {
	e.T.Helper()
	e.Must(poll(e.Ctx, what, check))
}

// run runs shell commands, and returns what they printed.
func (e *env) run(script string) string {
	e.T.Helper()
	out, err := shell(e.Ctx, script)
	e.Must(err)
	return out
}

// signal lets the containers go on that await this name.
func (e *env) signal(name string) {
	e.T.Helper()
	e.Must(os.WriteFile(filepath.Join(e.shared, name), nil, 0o600))
}

func (e *env) journal() []string {
	e.T.Helper()
	text, err := os.ReadFile(filepath.Join(e.shared, "journal"))
	if !errors.Is(err, fs.ErrNotExist) {
		e.Must(err)
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// awaitNotes waits until the journal has all of these lines.
func (e *env) awaitNotes(lines ...string) {
	e.T.Helper()
	e.await(fmt.Sprintf("containers to note %q", lines), func() error {
		journal := e.journal()
		if slices.ContainsFunc(lines, func(line string) bool { return !slices.Contains(journal, line) }) {
			return fmt.Errorf("the journal is %q", journal)
		}
		return nil
	})
}

// wantJournal expects exactly these lines, in this order.
func (e *env) wantJournal(lines ...string) {
	e.T.Helper()
	if journal := e.journal(); !slices.Equal(journal, lines) {
		e.T.Fatalf("the containers noted %q, want %q", journal, lines)
	}
}

// awaitEnd waits until a Job has ended in that way, and its Workload has finished.
func (e *env) awaitEnd(name string, outcome batchv1.JobConditionType) {
	e.T.Helper()
	e.await(fmt.Sprintf("Job %s to be %s", name, outcome), func() error {
		status := harness.Get(e.Env, e.Jobs, name).Status
		if !slices.ContainsFunc(status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == outcome && c.Status == corev1.ConditionTrue }) {
			return fmt.Errorf("its status is %s", &status)
		}
		return nil
	})
	reason := map[batchv1.JobConditionType]string{batchv1.JobComplete: "Succeeded", batchv1.JobFailed: "Failed"}[outcome]
	e.WantCondition(name, harness.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: reason})
}

// wantWhy waits until kubectl sluice why says all of these things about an object.
func (e *env) wantWhy(object string, texts ...string) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("why %s to say %q", object, texts), func() error {
		out, err := shell(e.Ctx, "kubectl sluice why -n "+e.Namespace+" "+object)
		if err == nil && slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(out, text) }) {
			return fmt.Errorf("it says:\n%s", out)
		}
		return err
	})
}

// mostAtOnce returns how many containers ran at the same time, at most, by the starts and ends in a journal.
func mostAtOnce(journal []string) (most int) {
	running := 0
	for _, line := range journal {
		switch verb, _, _ := strings.Cut(line, " "); verb {
		case "start":
			running++
		case "end":
			running--
		}
		most = max(most, running)
	}
	return most
}

// wantEachRanOnce expects the journal to have one start and one end of each name, and nothing else.
func (e *env) wantEachRanOnce(names ...string) {
	e.T.Helper()
	var want []string
	for _, name := range names {
		want = append(want, "start "+name, "end "+name)
	}
	e.Must(harness.Differ(slices.Sorted(slices.Values(e.journal())), slices.Sorted(slices.Values(want))))
}
