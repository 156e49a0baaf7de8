package spark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/test/cluster"
)

// submission is the command line that the operator gives spark-submit. It knows nothing of the SparkApplication.
type submission struct {
	root   string
	conf   map[string]string
	python bool
}

// allocators maps a namespace to the function by which its driver makes more executors, as dynamic allocation has it do.
var allocators sync.Map

// submit stands in for spark-submit, which makes the driver's pod, and for the driver, which makes those of the executors.
// It follows "Running Spark on Kubernetes" in Spark's manual.
func submit(ctx context.Context, c *cluster.Cluster, root string, args []string) error {
	s := submission{root: root, conf: map[string]string{}}
	for i, arg := range args {
		if i > 0 && args[i-1] == "--conf" {
			key, value, _ := strings.Cut(arg, "=")
			s.conf[key] = value
		}
		s.python = s.python || strings.HasSuffix(arg, ".py")
	}
	driver, driverErr := s.pod("driver")
	executor, executorErr := s.pod("executor")
	count, countErr := strconv.Atoi(cmp.Or(s.conf["spark.executor.instances"], "2"))
	initial, initialErr := strconv.Atoi(cmp.Or(s.conf["spark.dynamicAllocation.initialExecutors"], "0"))
	if err := errors.Join(driverErr, executorErr, countErr, initialErr); err != nil {
		return err
	}
	pods := c.Client.CoreV1().Pods(s.conf["spark.kubernetes.namespace"])
	driver.Name = s.conf["spark.kubernetes.driver.pod.name"]
	driver, err := pods.Create(ctx, driver, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	// await returns the driver's phase once that is no longer the given one. A driver that has been deleted has failed.
	await := func(until corev1.PodPhase) (phase corev1.PodPhase) {
		_ = wait.PollUntilContextCancel(ctx, 300*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			phase = corev1.PodFailed
			if now, err := pods.Get(ctx, driver.Name, metav1.GetOptions{}); err == nil && now.UID == driver.UID {
				phase = now.Status.Phase
			}
			return phase != until, nil
		})
		return phase
	}
	go func() {
		if await(corev1.PodPending) != corev1.PodRunning {
			return
		}
		executor.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(driver, corev1.SchemeGroupVersion.WithKind("Pod"))}
		executor.Labels["spark-app-selector"] = string(driver.UID)
		made := 0
		allocate := func(more int) {
			for range more {
				made++
				executor.Name, executor.Labels["spark-exec-id"] = fmt.Sprintf("%.8s-exec-%d", driver.UID, made), strconv.Itoa(made)
				if _, err := pods.Create(ctx, executor, metav1.CreateOptions{}); err != nil {
					klog.FromContext(ctx).Error(err, "Cannot create an executor")
				}
			}
		}
		allocate(max(count, initial))
		allocators.Store(driver.Namespace, allocate)
		await(corev1.PodRunning)
		// If this fails, the test finds the pods.
		_ = pods.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "spark-app-selector=" + string(driver.UID)})
	}()
	return nil
}

func (s submission) pod(role string) (*corev1.Pod, error) {
	own := "spark.kubernetes." + role + "."
	text, err := os.ReadFile(filepath.Join(s.root, s.conf[own+"podTemplateFile"]))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"spark-role": role}, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{NodeSelector: map[string]string{}, RestartPolicy: corev1.RestartPolicyNever},
	}
	if err = errors.Join(err, yaml.Unmarshal(text, pod)); err != nil {
		return nil, err
	}
	for key, value := range s.conf {
		for prefix, into := range map[string]map[string]string{
			own + "label.": pod.Labels, own + "annotation.": pod.Annotations, "spark.kubernetes.node.selector.": pod.Spec.NodeSelector,
		} {
			if name, found := strings.CutPrefix(key, prefix); found {
				into[name] = value
			}
		}
	}
	cores, coresErr := resource.ParseQuantity(cmp.Or(s.conf[own+"request.cores"], s.conf["spark."+role+".cores"], "1"))
	heap, heapErr := size(cmp.Or(s.conf["spark."+role+".memory"], "1g"))
	factor := 0.1
	if s.python {
		factor = 0.4
	}
	computed := fmt.Sprint(max(int64(factor*float64(heap.Value()>>20)), 384), "m")
	memory, overheadErr := size(cmp.Or(s.conf["spark."+role+".memoryOverhead"], computed))
	memory.Add(heap)
	pod.Spec.Containers[0].Image = s.conf[own+"container.image"]
	pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{
		Requests: corev1.ResourceList{"cpu": cores, "memory": memory}, Limits: corev1.ResourceList{"memory": memory},
	}
	return pod, errors.Join(coresErr, heapErr, overheadErr)
}

// size reads an amount such as 512m or 2g.
func size(text string) (resource.Quantity, error) {
	return resource.ParseQuantity(strings.ToUpper(text) + "i")
}
