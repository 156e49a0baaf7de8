package jobkind

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	sluice "github.com/sluice/sluice/apis/sluice/v1alpha1"
	"github.com/sluice/sluice/internal/spelling"
)

// Verdict says whether one version of a JobKind works.
type Verdict struct {
	UID        types.UID
	Generation int64
	// Reason and Message are those of its Active condition.
	Reason, Message string
}

// IsAbout reports whether the verdict was reached on the spec that kind has.
func (v Verdict) IsAbout(kind *sluice.JobKind) bool {
	return v.UID == kind.UID && v.Generation == kind.Generation
}

// finding is what one look at a kind has shown. While it stays the same, so does the kind's store.
type finding struct {
	Verdict
	// installed is whether the CRD is there and fits the description, which a JobKind gave if custom is set.
	installed, custom bool
	missingRights     string
	// notes name the optional fields that the description reads and the CRD lacks.
	notes string
}

// standing is a finding and what was made of it. It is never changed.
type standing struct {
	finding
	store *Store
}

// judge looks at the kind whose CRD has that name. It returns the description if there is one to act on.
func (d *discovery) judge(ctx context.Context, name string) (found finding, kind *Kind, err error) {
	custom, err := d.clients.Ours.SluiceV1alpha1().JobKinds().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		custom, err = nil, nil
	} else if err != nil {
		return found, nil, fmt.Errorf("reading JobKind %s: %w", name, err)
	}
	builtin := d.enabled[name]
	switch {
	case builtin.enabled:
		found, kind, err = d.judgeBuiltin(ctx, builtin)
	case custom != nil:
		found, kind, err = d.judgeCustom(ctx, custom)
	}
	if err == nil && kind != nil && found.installed {
		found.Reason, found.Message = sluice.ReasonReady, kind.GVK.Kind+" objects are queued"
		if found.notes != "" {
			found.Message += ", but " + found.notes
		}
		if found.missingRights, err = d.missingRights(ctx, kind); found.missingRights != "" {
			found.Reason, found.Message = sluice.ReasonMissingRights, fmt.Sprintf(
				`The operator may not %s %s, so new jobs stay suspended. Grant that in a ClusterRole labelled sluice.dev/aggregate-to-operator: "true"`, found.missingRights, name)
		}
	}
	if custom != nil {
		found.UID, found.Generation = custom.UID, custom.Generation
		if builtin.enabled {
			found.Reason, found.Message = sluice.ReasonConflict, fmt.Sprintf(
				"This kind is built in. To describe it yourself, take %s out of integrations.frameworks", builtin.framework)
		}
	}
	return found, kind, err
}

func (d *discovery) judgeBuiltin(ctx context.Context, builtin builtinKind) (finding, *Kind, error) {
	if hasCRD(builtin.GVR) {
		crd, err := readCRD(ctx, d.clients.Dynamic, builtin.name())
		if err != nil || crd == nil {
			return finding{}, nil, err
		}
		if _, err := crd.schemaOf(builtin.GVK); err != nil {
			return failure(sluice.ReasonInvalid, err.Error()), nil, nil
		}
	}
	if !builtin.described {
		return finding{installed: true}, nil, nil
	}
	return finding{installed: true}, builtin.Kind, nil
}

func (d *discovery) judgeCustom(ctx context.Context, custom *sluice.JobKind) (finding, *Kind, error) {
	switch groupKind := (schema.GroupKind{Group: custom.Spec.Group, Kind: custom.Spec.Kind}); {
	case slices.Contains(d.external, groupKind):
		return failure(sluice.ReasonConflict, "This kind is in integrations.externalFrameworks, so another controller makes its Workloads"), nil, nil
	case groupKind.Group == kueue.GroupName || groupKind.Group == sluice.GroupName:
		return failure(sluice.ReasonConflict, "This kind is one of Sluice's own, and not a job"), nil, nil
	}
	crd, err := readCRD(ctx, d.clients.Dynamic, custom.Name)
	if err != nil {
		return finding{}, nil, err
	}
	kind, notes, err := compileFor(crd, custom)
	if err != nil {
		return failure(sluice.ReasonInvalid, err.Error()), holder(crd, custom), nil
	}
	if crd == nil {
		hint := spelling.Hint(custom.Name, slices.Sorted(slices.Values(d.crds.GetStore().ListKeys())))
		return failure(sluice.ReasonCRDNotFound, "No CustomResourceDefinition is named "+custom.Name+hint), nil, nil
	}
	return finding{installed: true, custom: true, notes: strings.Join(notes, "; ")}, kind, nil
}

// compileFor compiles a JobKind and, unless crd is nil, checks it against that.
func compileFor(crd *definition, custom *sluice.JobKind) (kind *Kind, notes []string, err error) {
	if kind, err = Compile(custom); err != nil || crd == nil {
		return kind, nil, err
	}
	root, err := crd.schemaOf(kind.GVK)
	if err == nil {
		notes, err = checkAgainst(root, custom.Spec)
	}
	if err == nil && kind.managedBy != nil && !crd.keepsStatusApart(kind.GVK.Version) {
		err = errors.New("spec.managedBy: the CRD needs the status subresource, through which the status of a job on a worker cluster is copied")
	}
	return kind, notes, err
}

// holder returns as much of an invalid JobKind as it takes to hold new jobs, or nil if even that is wrong.
func holder(crd *definition, custom *sluice.JobKind) *Kind {
	spec := custom.Spec
	kind, _, err := compileFor(crd, &sluice.JobKind{ObjectMeta: custom.ObjectMeta, Spec: sluice.JobKindSpec{
		Group: spec.Group, Version: spec.Version, Kind: spec.Kind, Suspend: spec.Suspend, SuspendValues: spec.SuspendValues, Skip: spec.Skip,
	}})
	if err != nil || crd == nil {
		return nil
	}
	kind.hook = undescribed{}
	return kind
}

func failure(reason, message string) finding {
	return finding{Verdict: Verdict{Reason: reason, Message: message}}
}

// missingRights lists the verbs that the operator needs on a kind and is not granted.
func (d *discovery) missingRights(ctx context.Context, kind *Kind) (string, error) {
	verbs := []string{"get", "list", "watch", "patch"}
	if d.deletesJobs {
		verbs = append(verbs, "delete")
	}
	var missing []string
	for _, verb := range verbs {
		review, err := d.clients.Kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: kind.GVR.Group, Resource: kind.GVR.Resource},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return "", fmt.Errorf("asking whether we may %s %s: %w", verb, kind.name(), err)
		}
		if !review.Status.Allowed {
			missing = append(missing, verb)
		}
	}
	return strings.Join(missing, ", "), nil
}
