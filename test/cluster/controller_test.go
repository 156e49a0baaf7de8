package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A worker pod needs the controller, its rights and both of its mutating webhooks.
func TestAnotherProjectsController(t *testing.T) {
	c, err := Start(t.Context(), Options{Controllers: []Controller{LeaderWorkerSet}})
	must(t, err)
	t.Cleanup(c.Stop)
	file := filepath.Join(t.TempDir(), "set.yaml")
	must(t, os.WriteFile(file, []byte(`
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: set}
spec:
  leaderWorkerTemplate:
    size: 2
    workerTemplate: {spec: {containers: [{name: main, image: busybox}]}}
`), 0o600))
	_, err = c.Kubectl(t.Context(), "create", "--filename", file)
	must(t, err)
	must(t, poll(t.Context(), "a worker", func(ctx context.Context) error {
		pod, err := c.Client.CoreV1().Pods("default").Get(ctx, "set-0-1", metav1.GetOptions{})
		if err == nil && pod.Status.Phase != corev1.PodRunning {
			err = errors.New("it is " + string(pod.Status.Phase))
		}
		return err
	}))
}
