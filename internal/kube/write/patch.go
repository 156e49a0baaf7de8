package write

import (
	"context"
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// Part says which half of an object a write changes. The server stores them separately.
type Part bool

const (
	// Spec is the spec and the metadata.
	Spec Part = false
	// Status is the status subresource.
	Status Part = true
)

func (p Part) subresources() []string {
	if p == Status {
		return []string{"status"}
	}
	return nil
}

// Op is one JSON patch operation.
type Op = jsondoc.Op

// Patch applies ops to the version of an object that was read. It is how other people's objects are
// changed: what the operations do not name is never encoded by us, so it cannot be lost. It reports whether it changed the object.
func Patch[T metav1.Object](ctx context.Context, w *Writer, client Patcher[T], read metav1.Object, part Part, ops []Op, effects ...Effect) (wrote bool, err error) {
	if len(ops) == 0 {
		return false, nil
	}
	// A replaced version that is stale gives a 409, where a failed "test" would give a 422.
	version := Op{Op: "replace", Path: "/metadata/resourceVersion", Value: read.GetResourceVersion()}
	body, err := json.Marshal(append([]Op{version}, ops...))
	if err != nil {
		return false, fmt.Errorf("encoding a patch for %s: %w", read.GetName(), err)
	}
	_, wrote, err = sendPatch(ctx, w, client, read, part, types.JSONPatchType, body, effects)
	return wrote, err
}

// Update turns one of our own objects from read into want, a changed copy of it, and reports whether that changed
// the object. It sends only the difference, and nothing if there is none.
func Update[Reply, T metav1.Object](ctx context.Context, w *Writer, client Patcher[Reply], part Part, read, want T, effects ...Effect) (wrote bool, err error) {
	_, wrote, err = update(ctx, w, client, part, read, want, effects)
	return wrote, err
}

// update also returns the server's reply, if it sent anything.
func update[Reply, T metav1.Object](ctx context.Context, w *Writer, client Patcher[Reply], part Part, read, want T, effects []Effect) (reply Reply, wrote bool, err error) {
	body, err := difference(read, want, read.GetResourceVersion())
	if err != nil {
		return reply, false, fmt.Errorf("encoding a patch for %s: %w", read.GetName(), err)
	}
	if body == nil {
		return reply, false, nil
	}
	return sendPatch(ctx, w, client, read, part, types.MergePatchType, body, effects)
}

// difference returns the merge patch from read to want, conditional on version, or nil if they are equal.
func difference(read, want any, version string) ([]byte, error) {
	before, err := json.Marshal(read)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(want)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil || string(patch) == "{}" {
		return nil, err
	}
	return jsonpatch.MergeMergePatches(patch, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, version))
}
