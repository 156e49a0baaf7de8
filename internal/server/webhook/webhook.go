// Package webhook holds jobs at the door and refuses what could never be queued. It changes a job only by
// patch operations on what is ours: the suspend switch or the scheduling gate, what a start adds, and a few labels and
// annotations. It warns of likely mistakes. It also keeps the webhook configurations matching exactly what is
// ours, since whatever they match cannot be written while the operator is down.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/loop"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/conversion"
)

const (
	mutatePath   = "/mutate"
	validatePath = "/validate"
	advisePath   = "/advise"
	stripPath    = "/strip"
	disownPath   = "/disown"
	// A review holds two versions of an object, and the API server accepts none above 3 MiB.
	largestReview = 7 << 20
)

// Options configure the webhooks.
type Options struct {
	Kube    kubernetes.Interface
	Kueue   versioned.Interface
	Dynamic dynamic.Interface
	Loop    loop.Options
	Answer  Answerer
	// StartedPods has objects of type *live.Pod.
	StartedPods cache.Store
	// Cluster is what warnings judge an object against.
	Cluster lint.Cluster
}

// Hooks answers admission reviews on every replica.
type Hooks struct {
	kinds    *registry.Registry
	client   versioned.Interface
	queues   kueuelisters.LocalQueueLister
	entries  *entries
	answer   Answerer
	adviser  adviser
	backlogs *backlogs
	rights   *auth.Rights
	// These tell which queues lead to worker clusters.
	clusterQueues kueuelisters.ClusterQueueLister
	checks        kueuelisters.AdmissionCheckLister
	startedPods   cache.Store
	// self is the operator's user name.
	self string
}

// New returns the webhooks. It must be called before factory starts.
func New(ctx context.Context, kinds *registry.Registry, factory kueueinformers.SharedInformerFactory, opts Options) (*Hooks, error) {
	review, err := opts.Kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("asking the API server who we are: %w", err)
	}
	queues := factory.Kueue().V1beta2().LocalQueues()
	h := &Hooks{
		kinds: kinds, answer: opts.Answer, client: opts.Kueue, queues: queues.Lister(), self: review.Status.UserInfo.Username,
		startedPods: opts.StartedPods, rights: auth.New(opts.Kube, auth.Keep{Yes: controllersMaxAge}),
	}
	h.clusterQueues, h.checks = factory.Kueue().V1beta2().ClusterQueues().Lister(), factory.Kueue().V1beta2().AdmissionChecks().Lister()
	h.adviser = newAdviser(opts)
	if h.backlogs, err = newBacklogs(factory); err != nil {
		return nil, err
	}
	h.entries, err = newEntries(kinds, queues.Informer(), h.queues, opts)
	return h, err
}

// Watch follows the key with which questions come, until ctx ends. Every replica calls it.
func (h *Hooks) Watch(ctx context.Context) { h.entries.mutating.RunWithContext(ctx) }

// Run keeps the added webhook entries current until ctx ends. Only the leader calls it.
func (h *Hooks) Run(ctx context.Context) { h.entries.run(ctx) }

// verdict is the answer to a review. It allows the write unless it has a refusal.
type verdict struct {
	refusal  error
	ops      []write.Op
	warnings []string
}

func warn(format string, args ...any) verdict {
	return verdict{warnings: []string{fmt.Sprintf(format, args...)}}
}

func (h *Hooks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == conversion.Path {
		conversion.Serve(w, r)
		return
	}
	if !slices.Contains([]string{mutatePath, validatePath, advisePath, stripPath, disownPath}, r.URL.Path) && !h.entries.isAnswerPath(r.Context(), r.URL.Path) {
		http.NotFound(w, r)
		return
	}
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, largestReview)).Decode(&review)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("a review may have %d bytes at most", largestReview), http.StatusRequestEntityTooLarge)
		return
	}
	if err != nil || review.Request == nil {
		http.Error(w, "the body is not an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	response := respond(h.review(r.Context(), review.Request, r.URL.Path))
	response.UID = review.Request.UID
	if r.URL.Path == validatePath && review.Request.Operation == admissionv1.Create {
		response.Warnings = append(response.Warnings, lint.UnbuiltKeys(review.Request.Object.Raw)...)
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}); err != nil {
		klog.FromContext(r.Context()).V(2).Info("The API server did not take a webhook's answer", "err", err)
	}
}

func respond(v verdict, err error) *admissionv1.AdmissionResponse {
	if errors.Is(err, registry.ErrTooDeep) {
		v, err = verdict{refusal: err}, nil
	}
	response := &admissionv1.AdmissionResponse{Warnings: v.warnings}
	if err == nil && len(v.ops) > 0 {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, err = json.Marshal(v.ops)
	}
	switch {
	case err != nil:
		return &admissionv1.AdmissionResponse{Result: &apierrors.NewInternalError(err).ErrStatus}
	case v.refusal != nil:
		response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: v.refusal.Error()}
	default:
		response.Allowed = true
	}
	return response
}

func (h *Hooks) review(ctx context.Context, request *admissionv1.AdmissionRequest, path string) (verdict, error) {
	kind, mutating := schema.GroupVersionKind(request.Kind), path == mutatePath
	switch {
	case h.isOwn(request) && path == disownPath:
		return keepFieldOwners(request), nil
	case h.isOwn(request) || path == disownPath:
		return verdict{}, nil
	case path == stripPath:
		return h.stripCopy(ctx, request)
	case path == advisePath:
		return h.advise(ctx, request), nil
	case kind == kueue.SchemeGroupVersion.WithKind("Workload"):
		return h.reviewWorkload(request), nil
	case kind == kueue.SchemeGroupVersion.WithKind("LocalQueue"):
		return h.reviewQueue(ctx, request)
	case kind == sluice.SchemeGroupVersion.WithKind("QueueReview"):
		return h.reviewQuestion(ctx, request, strings.HasPrefix(path, answerPath))
	case kind.GroupKind() == jobkind.PodKind:
		return h.reviewPod(ctx, request, mutating)
	}
	for _, parent := range gatedpods.ParentKinds {
		if kind == parent.GVK {
			return h.reviewParent(ctx, parent, request, mutating)
		}
	}
	store, err := h.kinds.Lookup(ctx, schema.GroupVersionResource(request.Resource).GroupResource())
	switch {
	case err != nil:
		return verdict{}, err
	case store != nil:
		return h.reviewJob(ctx, store.Kind, request, mutating)
	case mutating:
		return verdict{}, nil
	default:
		return warn("this %s is not queued, because its kind is not in Sluice's integrations.frameworks and has no active JobKind", kind.Kind), nil
	}
}

// isOwn recognises the operator's writes when it runs as another user than the manifests expect. That
// user may be a person too, hence the field manager.
func (h *Hooks) isOwn(request *admissionv1.AdmissionRequest) bool {
	var options metav1.UpdateOptions
	return request.UserInfo.Username == h.self && json.Unmarshal(request.Options.Raw, &options) == nil && options.FieldManager == write.FieldManager
}
