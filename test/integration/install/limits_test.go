package install

import (
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/integration/harness"
)

// memoryCap is what the Deployment requests.
const memoryCap = 256 << 20

// askOperator sends a request to a port of the operator, and returns the status and the text of the answer.
func askOperator(e *harness.Env, method, port, path, token string, body io.Reader) (string, error) {
	return sendTo(e, e.Cluster.Operators()[0], method, port, path, token, body)
}

func sendTo(e *harness.Env, replica *cluster.Operator, method, port, path, token string, body io.Reader) (string, error) {
	request, err := http.NewRequestWithContext(e.Ctx, method, "https://"+replica.Address(port)+path, body)
	e.Must(err)
	request.Header.Set("Authorization", "Bearer "+token)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	defer client.CloseIdleConnections()
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response.Status + "\n" + string(text), err
}

// peakMemory returns all that the operator's runtime has ever taken from the system.
func peakMemory(e *harness.Env) (bytes float64) {
	token := account(e, "sluice-metrics-reader", true).BearerToken
	e.Eventually("the operator's memory", func() error {
		text, err := askOperator(e, http.MethodGet, "metrics", "/metrics", token, nil)
		match := regexp.MustCompile(`(?m)^go_memstats_sys_bytes (.*)`).FindStringSubmatch(text)
		if match == nil {
			return fmt.Errorf("got %.100q and %w", text, err)
		}
		bytes, err = strconv.ParseFloat(match[1], 64)
		return err
	})
	return bytes
}

// spaces never ends.
type spaces struct{}

func (spaces) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	return len(p), nil
}

func sidecars(count, resourcesEach int) harness.JobOption {
	return func(job *batchv1.Job) {
		for i := range count {
			limits := corev1.ResourceList{}
			for j := range resourcesEach {
				limits[corev1.ResourceName(fmt.Sprintf("example.com/r%d-%d", i, j))] = resource.MustParse("1")
			}
			job.Spec.Template.Spec.InitContainers = append(job.Spec.Template.Spec.InitContainers, corev1.Container{
				Name: fmt.Sprint("c", i), Image: "busybox", RestartPolicy: new(corev1.ContainerRestartPolicyAlways), Resources: corev1.ResourceRequirements{Limits: limits},
			})
		}
	}
}

func TestInputBeyondALimitIsNamedAndCostsLittleMemory(t *testing.T) {
	u := tenantWith(suite.Parallel(t), "edit")
	u.Queue("main", "cpu=3")
	u.AwaitPodWebhooks()

	// The connection may be closed before the answer is read.
	u.Eventually("an endless review to be cut off", func() error {
		text, err := askOperator(u.Env, http.MethodPost, "webhook", "/validate", "", spaces{})
		if !strings.HasPrefix(text, "413") || !strings.Contains(text, "7340032 bytes at most") {
			return fmt.Errorf("got %q and %w", text, err)
		}
		return nil
	})

	gates := make([]string, 20_000)
	for i := range gates {
		gates[i] = fmt.Sprint("a.io/", i)
	}
	u.refused(u.trySubmit("gates", "main", harness.Annotation(keyPrefix+"admission-gated-by", strings.Join(gates, ","))), "20000 gates, but may have at most 64")
	for _, total := range []int{2001, math.MaxInt32} {
		u.refused(u.tryPod("member", "main", harness.Label(keyPrefix+"pod-group-name", "group"), harness.Annotation(keyPrefix+"pod-group-total-count", fmt.Sprint(total))), "from 1 to 2000")
	}
	tolerant := func(job *batchv1.Job) {
		for range 20_000 {
			job.Spec.Template.Spec.Tolerations = append(job.Spec.Template.Spec.Tolerations, corev1.Toleration{Key: fmt.Sprint("k", rand.Uint32())})
		}
	}
	for name, c := range map[string]struct {
		opt  harness.JobOption
		want string
	}{
		"containers":  {sidecars(2000, 1), "2001 containers and init containers, but may have at most 256"},
		"resources":   {sidecars(1, 2000), "2001 resources, but may name at most 256"},
		"tolerations": {tolerant, "may have at most 262144"},
	} {
		u.submit(name, "main", c.opt)
		u.WantEvent(name, "InvalidJob", c.want)
	}
	u.refused(u.tryPod("pod", "main", sidecars(256, 0)), "may have at most 256")

	wl := u.BareWorkload("model", "nowhere", 0)
	wl.ObjectMeta = metav1.ObjectMeta{Name: "wide"}
	for i := range 18 {
		wl.Spec.PodSets = append(wl.Spec.PodSets, kueue.PodSet{Name: fmt.Sprint("set", i), Template: wl.Spec.PodSets[0].Template})
	}
	_, err := u.Workloads.Create(u.Ctx, wl, metav1.CreateOptions{})
	u.refused(err, "at most 18")

	suspended := func(job *batchv1.Job) { job.Spec.Suspend = new(true) }
	owner := u.submit("owner-1", "", suspended)
	for depth := 2; depth <= 10; depth++ {
		owner = u.submit(fmt.Sprint("owner-", depth), "", suspended, controlledBy(owner))
	}
	u.submit("deepest", "main", controlledBy(owner))
	u.refused(u.trySubmit("too-deep", "main", controlledBy(u.submit("owner-11", "", suspended, controlledBy(owner)))), "longer than 10")
	u.WantRunning("deepest")

	// A count has no limit but its type, since nothing is kept or done for each pod.
	u.submit("most", "main", harness.Pods(math.MaxInt32), harness.Annotation(keyPrefix+"job-min-parallelism", "1"))
	u.WantCharged("most", "default", "cpu=2")

	peak := peakMemory(u.Env)
	t.Logf("the operator's memory peaked at %.0f MiB", peak/(1<<20))
	if peak > memoryCap {
		t.Errorf("that is above the cap of %d MiB", memoryCap>>20)
	}
}
