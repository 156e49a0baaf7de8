package webhook

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/api"
	"github.com/sluice/sluice/internal/kube/write"
)

// An answer depends on who asks, and anyone who reaches the port can put any name into a review. So questions are
// answered only at answerPath and a random key, which is stored in the added entry answerName and nowhere else.
const (
	answerPath = "/answer/"
	answerName = "answers" + addedSuffix
)

// Answerer returns the answer to a question that a user puts in a namespace.
type Answerer func(ctx context.Context, user authenticationv1.UserInfo, namespace string, question sluice.QueueReviewSpec) ([]byte, error)

// answerKey returns the key that the entries have, or "".
func answerKey(entries []entry) (key string) {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.Name == answerName }); i >= 0 {
		_, key, _ = strings.Cut(ptr.Deref(address(entries[i]), ""), answerPath)
	}
	return key
}

// answerEntries copies the shipped entry for QueueReviews, with the key of the added ones or else a new one.
func answerEntries(shipped, added []entry) []entry {
	i := slices.IndexFunc(shipped, func(e entry) bool { return serves(e, sluice.SchemeGroupVersion.WithResource("queuereviews")) })
	if i < 0 {
		return nil
	}
	key := answerKey(added)
	if key == "" {
		key = strings.ToLower(rand.Text())
	}
	e := redirected(shipped[i], mutatePath, answerPath+key)
	// Where an entry fails closed, the API server shows its address to the user.
	e.Name, e.FailurePolicy = answerName, new(registrationv1.Ignore)
	return []entry{e}
}

// isAnswerPath is also false if ctx ends before the configuration has been read.
func (e *entries) isAnswerPath(ctx context.Context, path string) bool {
	given, found := strings.CutPrefix(path, answerPath)
	if !found || given == "" || !cache.WaitFor(ctx, "", e.mutating.HasSyncedChecker()) {
		return false
	}
	stored, exists, _ := e.mutating.GetStore().GetByKey(MutatingName) // An informer's store never fails.
	return exists && subtle.ConstantTimeCompare([]byte(given), []byte(answerKey(stored.(*registrationv1.MutatingWebhookConfiguration).Webhooks))) == 1
}

// reviewQuestion fills in a QueueReview that came with the key, and only marks another as received. A stored
// answer could be read by others than the one who asked.
func (h *Hooks) reviewQuestion(ctx context.Context, request *admissionv1.AdmissionRequest, withKey bool) (verdict, error) {
	if !ptr.Deref(request.DryRun, false) {
		return verdict{refusal: errors.New("a QueueReview is never stored: create it with --dry-run=server")}, nil
	}
	if !withKey {
		return verdict{ops: []write.Op{{Op: "add", Path: "/metadata/annotations", Value: map[string]string{api.ReceivedAnnotation: "true"}}}}, nil
	}
	var review sluice.QueueReview
	if err := json.Unmarshal(request.Object.Raw, &review); err != nil {
		return verdict{refusal: fmt.Errorf("reading the QueueReview: %w", err)}, nil
	}
	// The schema is checked only after this webhook.
	if review.Spec.Limit < 0 {
		return verdict{refusal: errors.New("spec.limit must not be negative")}, nil
	}
	answer, err := h.answer(ctx, request.UserInfo, request.Namespace, review.Spec)
	return verdict{ops: []write.Op{{Op: "add", Path: "/answer", Value: answer}}}, err
}
