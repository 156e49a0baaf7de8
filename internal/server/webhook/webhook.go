// Package webhook answers the API server's admission reviews, on every replica. It suspends new jobs and gates new pods,
// refuses what could never be queued, and warns of likely mistakes. It changes an object only by patch operations on
// the fields that are Sluice's: the suspend switch or the scheduling gate, what a start adds, and a few labels and
// annotations. Package entries decides which requests the API server sends here.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/generated/clientset/versioned"
	kueueinformers "github.com/sluice/sluice/generated/informers/externalversions"
	kueuelisters "github.com/sluice/sluice/generated/listers/kueue/v1beta2"
	sluicelisters "github.com/sluice/sluice/generated/listers/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/explain/lint"
	"github.com/sluice/sluice/internal/job/gatedpods"
	"github.com/sluice/sluice/internal/job/jobkind"
	"github.com/sluice/sluice/internal/job/registry"
	"github.com/sluice/sluice/internal/kube/codec"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/internal/kube/outage"
	"github.com/sluice/sluice/internal/kube/write"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/conversion"
	"github.com/sluice/sluice/internal/server/webhook/entries"
)

// A review holds two versions of an object, and the API server accepts none above 3 MiB.
const maxReviewBytes = 7 << 20

// Configurations is what the webhooks need of the stored webhook configurations.
type Configurations interface {
	// MatchUnlabelled returns once the API server sends the mutating webhook the unlabelled jobs of a namespace.
	MatchUnlabelled(ctx context.Context, namespace string) error
	// AwaitUnlabelled returns once a call of MatchUnlabelled, on any replica, has brought that about.
	AwaitUnlabelled(ctx context.Context, namespace string) error
	// Key returns the key that follows entries.SecretPath, or "" if there is none or ctx ends first.
	Key(ctx context.Context) string
}

// Options configure the webhooks.
type Options struct {
	Kube           kubernetes.Interface
	Kueue          versioned.Interface
	Metadata       metadata.Interface
	Configurations Configurations
	Answer         Answerer
	GateEnabled    func(gate string) bool
	// StartedPods has objects of type *live.Pod.
	StartedPods cache.Store
	// Cluster has the cached objects that are consulted for warnings.
	Cluster lint.Cluster
}

// Hooks is the handler of all admission and conversion webhooks.
type Hooks struct {
	kinds          *registry.Registry
	client         versioned.Interface
	metadata       metadata.Interface
	configurations Configurations
	answer         Answerer
	gateEnabled    func(gate string) bool
	adviser        adviser
	waitingCaps    *waitingCaps
	rights         *auth.Rights

	queues        kueuelisters.LocalQueueLister
	clusterQueues kueuelisters.ClusterQueueLister
	checks        kueuelisters.AdmissionCheckLister
	classes       kueuelisters.WorkloadPriorityClassLister
	workloads     kueuelisters.WorkloadLister
	policies      sluicelisters.QueuePolicyLister
	startedPods   cache.Store
	// self is the operator's user name.
	self string
}

// New returns the webhooks. It must be called before factory starts.
func New(ctx context.Context, kinds *registry.Registry, factory kueueinformers.SharedInformerFactory, opts Options) (*Hooks, error) {
	review, err := outage.Retry(ctx, func() (*authenticationv1.SelfSubjectReview, error) {
		return opts.Kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	})
	if err != nil {
		return nil, fmt.Errorf("asking the API server who we are: %w", err)
	}
	informers := factory.Kueue().V1beta2()
	waitingCaps, err := newWaitingCaps(factory)
	return &Hooks{
		gateEnabled: opts.GateEnabled, workloads: informers.Workloads().Lister(),
		kinds: kinds, configurations: opts.Configurations, client: opts.Kueue, metadata: opts.Metadata, answer: opts.Answer,
		adviser: newAdviser(opts), waitingCaps: waitingCaps, rights: auth.New(opts.Kube, auth.Keep{Yes: controllerRightsMaxAge}),
		queues: informers.LocalQueues().Lister(), clusterQueues: informers.ClusterQueues().Lister(), checks: informers.AdmissionChecks().Lister(),
		policies: factory.Sluice().V1alpha1().QueuePolicies().Lister(), startedPods: opts.StartedPods, self: review.Status.UserInfo.Username,
		classes: informers.WorkloadPriorityClasses().Lister(),
	}, err
}

// verdict is the answer to a review. It allows the write unless it has a refusal, and ops is the patch to the object.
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
	ctx, path, known := h.route(r.Context(), r.URL.Path)
	if !known {
		http.NotFound(w, r)
		return
	}
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReviewBytes)).Decode(&review)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("a review may have %d bytes at most", maxReviewBytes), http.StatusRequestEntityTooLarge)
		return
	}
	if err != nil || review.Request == nil {
		http.Error(w, "the body is not an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	response := respond(h.review(ctx, review.Request, path))
	response.UID = review.Request.UID
	if path == entries.ValidatePath && !fromAPIServer(ctx) {
		response.Warnings = nil
	} else if path == entries.ValidatePath && review.Request.Operation == admissionv1.Create {
		response.Warnings = append(response.Warnings, lint.UnbuiltKeys(review.Request.Object.Raw, h.gateEnabled)...)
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
	kind, mutating := schema.GroupVersionKind(request.Kind), path == entries.MutatePath
	switch {
	case h.isOwn(request) && path == entries.DisownPath:
		return keepFieldOwners(request), nil
	case h.isOwn(request) || path == entries.DisownPath:
		return verdict{}, nil
	case path == entries.StripPath:
		return h.stripCopy(ctx, request)
	case path == entries.KeepPath:
		return h.keepStopped(ctx, request)
	case path == entries.PresetPath:
		return h.preset(request), nil
	case path == entries.AdvisePath:
		return h.advise(ctx, request), nil
	case kind == kueue.SchemeGroupVersion.WithKind("Workload"):
		return h.reviewWorkload(ctx, request), nil
	case kind == kueue.SchemeGroupVersion.WithKind("LocalQueue"):
		return h.reviewQueue(ctx, request)
	case kind == sluice.SchemeGroupVersion.WithKind("QueueReview"):
		return h.reviewQueueReview(ctx, request)
	case kind.GroupKind() == jobkind.PodKind:
		return h.reviewPod(ctx, request, mutating)
	}
	if maker := entries.MakerOf(kind.GroupKind()); maker != nil && !h.kinds.Queues(kind.GroupKind()) && h.kinds.Store(kind.GroupKind()) == nil {
		return h.reviewMaker(ctx, request, maker, mutating)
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

// decode returns one version of the object under review.
func decode(request *admissionv1.AdmissionRequest, raw []byte) (*unstructured.Unstructured, error) {
	doc := new(unstructured.Unstructured)
	if err := kjson.Unmarshal(codec.WithoutManagedFields(raw), &doc.Object); err != nil {
		return nil, fmt.Errorf("decoding the %s: %w", request.Kind.Kind, err)
	}
	doc.SetNamespace(request.Namespace)
	if request.Operation == admissionv1.Create {
		// A copy of a finished job still has its status here, but will be stored without it.
		delete(doc.Object, "status")
	}
	return doc, nil
}

// decodeBoth returns the object under review, and the stored one, which is nil for a creation.
func decodeBoth(request *admissionv1.AdmissionRequest) (doc, stored *unstructured.Unstructured, err error) {
	doc, err = decode(request, request.Object.Raw)
	if err == nil && request.Operation == admissionv1.Update {
		stored, err = decode(request, request.OldObject.Raw)
	}
	return doc, stored, err
}

// isOwn recognises the operator's own writes, which the entries fail to skip if it runs as another user than the
// manifests expect. A person may work as that user too, so the field manager must also be ours.
func (h *Hooks) isOwn(request *admissionv1.AdmissionRequest) bool {
	var options metav1.UpdateOptions
	return request.UserInfo.Username == h.self && json.Unmarshal(request.Options.Raw, &options) == nil && options.FieldManager == write.FieldManager
}

// keepFieldOwners leaves every field with the owners that it had before one of the operator's writes.
func keepFieldOwners(request *admissionv1.AdmissionRequest) verdict {
	owners := jsondoc.Peek[json.RawMessage](request.OldObject.Raw, "metadata", "managedFields")
	if !bytes.HasPrefix(owners, []byte("[")) {
		return verdict{}
	}
	return verdict{ops: []write.Op{{Op: "add", Path: "/metadata/managedFields", Value: owners}}}
}
