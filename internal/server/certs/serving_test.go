package certs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// The kubelet updates a mounted Secret by writing a new folder, pointing the link ..data at it and removing the old one.
func TestFilesAreFollowedAsTheKubeletReplacesThem(t *testing.T) {
	var (
		serving   Serving
		following sync.WaitGroup
		dir, old  = t.TempDir(), t.TempDir()
	)
	t.Cleanup(following.Wait)
	following.Go(func() { serving.FollowFiles(t.Context(), dir) })
	for i, name := range []string{"first", "second", "third"} {
		data, err := issue([]string{name})
		folder := t.TempDir()
		for file, content := range data {
			err = errors.Join(err, os.WriteFile(filepath.Join(folder, file), content, 0o600))
			if i == 0 {
				err = errors.Join(err, os.Symlink(filepath.Join("..data", file), filepath.Join(dir, file)))
			}
		}
		link := filepath.Join(dir, "..data")
		if err := errors.Join(err, os.Symlink(folder, link+"_tmp"), os.Rename(link+"_tmp", link), os.RemoveAll(old)); err != nil {
			t.Fatal(err)
		}
		old = folder
		if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
			certificate, err := serving.Get(nil)
			return err == nil && slices.Contains(certificate.Leaf.DNSNames, name), nil
		}); err != nil {
			t.Fatalf("the %s certificate is not served: %v", name, err)
		}
	}
}
