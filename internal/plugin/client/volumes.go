package client

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
)

// volumeStep says what to do for an unschedulable pod that mounts PersistentVolumeClaims, and returns "" for one that mounts none.
// kube-scheduler gives the same reason for a volume as for a lack of room, so it reads the PersistentVolumeClaims.
func (c *Client) volumeStep(ctx context.Context, pod *corev1.Pod) (step string) {
	// A volume may be out of the reach of every node that has room, and some users may not read PersistentVolumeClaims at all.
	const roomOrVolume = "It needs a node that has room and can mount its volumes. See: kubectl describe pod "
	for _, mounted := range pod.Spec.Volumes {
		if mounted.PersistentVolumeClaim != nil || mounted.Ephemeral != nil {
			step = roomOrVolume + pod.Name
		}
		if mounted.PersistentVolumeClaim == nil {
			continue
		}
		name := mounted.PersistentVolumeClaim.ClaimName
		claim, err := c.Kube.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return fmt.Sprintf("Create the PersistentVolumeClaim %q, which its pods mount", name)
		case err == nil && blocksScheduling(claim):
			return fmt.Sprintf("The PersistentVolumeClaim %q is not ready. See: kubectl describe pvc %s", name, name)
		}
	}
	return step
}

// blocksScheduling reports whether no node could take a pod that mounts claim. One with a class may be unbound only because its volume
// is made once the pod has a node, unless a provisioner has been asked already.
func blocksScheduling(claim *corev1.PersistentVolumeClaim) bool {
	awaitsNode := volume.GetPersistentVolumeClaimClass(claim) != "" && claim.Spec.VolumeName == "" && claim.Annotations[volume.AnnStorageProvisioner] == ""
	return claim.DeletionTimestamp != nil || claim.Status.Phase != corev1.ClaimBound && !awaitsNode
}
