// Package capacity counts what the nodes of each flavor have free, used, reserved and unavailable. It reads the API server and not the
// engine, which knows of nodes only while a Topology exists.
package capacity

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/inventory"
	"github.com/sluice/sluice/internal/workload"
)

// cluster is all that is counted.
type cluster struct {
	nodes        []*placement.Node
	pods         []pod
	devices      map[string]map[corev1.ResourceName]inventory.Count
	flavors      []*kueue.ResourceFlavor
	topologies   map[string]*kueue.Topology
	reservations []*sluice.NodeReservation
	// workloads are those that have quota in this cluster.
	workloads []*kueue.Workload
}

// pod is one that is bound and has not ended.
type pod struct {
	*placement.Pod
	// owner has no Workload if none has started the pod.
	owner   placement.Owner
	running bool
}

// Read lists the nodes, the pods of all namespaces and what else it needs, and counts them.
func Read(ctx context.Context, kube kubernetes.Interface, ours versioned.Interface) (*api.Nodes, error) {
	c := cluster{topologies: map[string]*kueue.Topology{}}
	queues := ours.KueueV1beta2()
	reads := []func() error{
		func() error {
			return each(ctx, "nodes", kube.CoreV1().Nodes().List, "", func(n *corev1.Node) { c.nodes = append(c.nodes, placement.NewNode(n)) })
		},
		func() error {
			return each(ctx, "pods", kube.CoreV1().Pods(metav1.NamespaceAll).List, "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed", c.addPod)
		},
		func() error {
			return each(ctx, "Workloads", queues.Workloads(metav1.NamespaceAll).List, "", c.addWorkload)
		},
		func() error { return each(ctx, "ResourceFlavors", queues.ResourceFlavors().List, "", into(&c.flavors)) },
		func() error {
			return each(ctx, "Topologies", queues.Topologies().List, "", func(t *kueue.Topology) { c.topologies[t.Name] = t })
		},
		func() error {
			return each(ctx, "NodeReservations", ours.SluiceV1alpha1().NodeReservations().List, "", into(&c.reservations))
		},
		func() error { return c.readDevices(ctx, kube) },
	}
	problems := make([]error, len(reads))
	var readers sync.WaitGroup
	for i, read := range reads {
		readers.Go(func() { problems[i] = read() })
	}
	readers.Wait()
	for _, err := range problems {
		if err != nil {
			return nil, err
		}
	}
	return c.count(time.Now()), nil
}

func (c *cluster) addPod(whole *corev1.Pod) {
	owner := placement.Owner{Namespace: whole.Namespace, Workload: workload.RunNameIn(whole.Annotations), PodSet: whole.Labels[workload.PodSetLabel]}
	c.pods = append(c.pods, pod{Pod: placement.NewPod(whole), owner: owner, running: whole.Status.Phase == corev1.PodRunning})
}

func (c *cluster) addWorkload(wl *kueue.Workload) {
	// The pods of an elastic job count under its current slice, and those of a dispatched job are in another cluster.
	if workload.HasQuota(wl) && !workload.Is(wl, workload.Finished) && !workload.IsGrowth(wl) && !workload.Superseded(wl) && workload.Worker(wl) == "" {
		c.workloads = append(c.workloads, wl.DeepCopy()) // The copy lets go of the page.
	}
}

func (c *cluster) readDevices(ctx context.Context, kube kubernetes.Interface) error {
	var (
		classes []*resourcev1.DeviceClass
		slices  []*resourcev1.ResourceSlice
		rules   []*resourcev1.DeviceTaintRule
		claims  []*resourcev1.ResourceClaim
	)
	devices := kube.ResourceV1()
	if err := ifServed(each(ctx, "DeviceClasses", devices.DeviceClasses().List, "", into(&classes))); err != nil || len(classes) == 0 {
		return err
	}
	err := errors.Join(
		each(ctx, "ResourceSlices", devices.ResourceSlices().List, "", into(&slices)),
		each(ctx, "ResourceClaims", devices.ResourceClaims(metav1.NamespaceAll).List, "", into(&claims)),
		ifServed(each(ctx, "DeviceTaintRules", devices.DeviceTaintRules().List, "", into(&rules))),
	)
	c.devices = inventory.Census(classes, slices, rules, claims)
	return err
}

// ifServed drops the error of a list that an older Kubernetes does not have.
func ifServed(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func into[T any](all *[]T) func(T) { return func(item T) { *all = append(*all, item) } }

// each lists in pages, so that whole pods and nodes are never all in memory.
func each[List, Item runtime.Object](ctx context.Context, what string, list func(context.Context, metav1.ListOptions) (List, error), fields string, visit func(Item)) error {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return list(ctx, opts) })
	pages.PageBufferSize = 1
	err := pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fields}, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", what, err)
	}
	return nil
}
