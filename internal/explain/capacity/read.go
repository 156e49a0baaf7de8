package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/generated/clientset/versioned"
	"github.com/sluice/sluice/internal/engine/live"
	"github.com/sluice/sluice/internal/engine/placement"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/inventory"
)

// Read lists the nodes, the pods of all namespaces and what else it needs, and counts them. It calls readConfig only if there are DeviceClasses.
func Read(ctx context.Context, kube kubernetes.Interface, ours versioned.Interface, readConfig func(context.Context) (inventory.Config, error)) (*api.Nodes, error) {
	const boundAndNotEnded = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
	var config inventory.Config
	queues := ours.KueueV1beta2()
	reads := []reader{
		listing("nodes", kube.CoreV1().Nodes().List, ""),
		listing("pods", kube.CoreV1().Pods(metav1.NamespaceAll).List, boundAndNotEnded),
		listing("Workloads", queues.Workloads(metav1.NamespaceAll).List, ""),
		listing("ClusterQueues", queues.ClusterQueues().List, ""),
		listing("ResourceFlavors", queues.ResourceFlavors().List, ""),
		listing("Topologies", queues.Topologies().List, ""),
		listing("NodeReservations", ours.SluiceV1alpha1().NodeReservations().List, ""),
		func(ctx context.Context) (devices []metav1.Object, err error) {
			if devices, err = readDevices(ctx, kube); err == nil && len(devices) > 0 {
				config, err = readConfig(ctx)
			}
			all := inventory.New(config, func(types.NamespacedName) bool { return false })
			for _, obj := range devices {
				all.Set(obj, true)
			}
			return all.Update().Current, err
		},
	}
	objects, problems := make([][]metav1.Object, len(reads)), make([]error, len(reads))
	var readers sync.WaitGroup
	for i, read := range reads {
		readers.Go(func() { objects[i], problems[i] = read(ctx) })
	}
	readers.Wait()
	if err := cmp.Or(problems...); err != nil {
		return nil, err
	}
	return Count(slices.Concat(objects...), config, time.Now()), nil
}

func readDevices(ctx context.Context, kube kubernetes.Interface) ([]metav1.Object, error) {
	devices := kube.ResourceV1()
	classes, err := listing("DeviceClasses", devices.DeviceClasses().List, "")(ctx)
	if err != nil || len(classes) == 0 {
		return nil, ifServed(err)
	}
	published, slicesErr := listing("ResourceSlices", devices.ResourceSlices().List, "")(ctx)
	claims, claimsErr := listing("ResourceClaims", devices.ResourceClaims(metav1.NamespaceAll).List, "")(ctx)
	rules, rulesErr := listing("DeviceTaintRules", devices.DeviceTaintRules().List, "")(ctx)
	return slices.Concat(classes, published, claims, rules), errors.Join(slicesErr, claimsErr, ifServed(rulesErr))
}

// ifServed drops the error of a list that an older Kubernetes does not have.
func ifServed(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

type reader func(context.Context) ([]metav1.Object, error)

// listing lists in pages, so that whole pods and nodes are never all in memory.
func listing[List runtime.Object](what string, list func(context.Context, metav1.ListOptions) (List, error), fields string) reader {
	return func(ctx context.Context) (objects []metav1.Object, _ error) {
		pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return list(ctx, opts) })
		pages.PageBufferSize = 1
		err := pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fields}, func(item runtime.Object) error {
			if kept := trim(item); kept != nil {
				objects = append(objects, kept)
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", what, err)
		}
		return objects, nil
	}
}

// trim returns an object as an engine is shown it, or nil if it does not count.
func trim(obj runtime.Object) metav1.Object {
	switch obj := obj.(type) {
	case *corev1.Node:
		return placement.NewNode(obj)
	case *corev1.Pod:
		if live.Labelled(obj) {
			return live.NewPod(obj)
		}
		return placement.NewPod(obj)
	case *kueue.Workload:
		if !hasQuotaHere(obj) {
			return nil
		}
		return obj.DeepCopy() // The copy lets go of the page.
	}
	return obj.(metav1.Object)
}
