package simulate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/sluice/sluice/internal/spelling"
	"github.com/sluice/sluice/manifests"
)

// definition is a compiled CRD. It prunes, defaults and validates a custom object with the API server's own code.
type definition struct {
	namespaced bool
	structure  *structural.Structural
	validator  validation.SchemaValidator
	rules      *cel.Validator
}

// shipped keeps the definitions of our own kinds by their GroupVersionKind, since compiling their rules is slow.
var shipped sync.Map

// shippedDefinition returns the definition of one of Sluice's own kinds, from the embedded manifests.
func shippedDefinition(gvk schema.GroupVersionKind) (*definition, error) {
	if known, ok := shipped.Load(gvk); ok {
		return known.(*definition), nil
	}
	text, err := manifests.Files.ReadFile("base/crds/" + gvk.Group + "_" + resourceOf(gvk).Resource + ".yaml")
	if err != nil {
		return nil, err
	}
	d, err := define(text, gvk.Version)
	if err == nil {
		shipped.Store(gvk, d)
	}
	return d, err
}

// CheckStored says why the shipped CRDs would refuse an object if it were new. The object may have been accepted by Kueue's CRDs.
func CheckStored(ctx context.Context, stored *unstructured.Unstructured) error {
	definition, err := shippedDefinition(stored.GroupVersionKind())
	if err != nil {
		return err
	}
	obj := stored.DeepCopy()
	delete(obj.Object, "status")
	return definition.admit(ctx, obj, false)
}

// define compiles one version of a CRD.
func define(text []byte, version string) (*definition, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == version })
	if i < 0 || crd.Spec.Versions[i].Schema == nil || crd.Spec.Versions[i].Schema.OpenAPIV3Schema == nil {
		return nil, fmt.Errorf("the CRD %s has no schema for version %s", crd.Name, version)
	}
	var props apiextensions.JSONSchemaProps
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[i].Schema.OpenAPIV3Schema, &props, nil)
	d := &definition{namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped}
	if err == nil {
		d.structure, err = structural.NewStructural(&props)
	}
	if err == nil {
		d.validator, _, err = validation.NewSchemaValidator(&props)
	}
	if err != nil {
		return nil, fmt.Errorf("the CRD %s: %w", crd.Name, err)
	}
	d.rules = cel.NewValidator(d.structure, true, celconfig.PerCallLimit)
	return d, nil
}

// admit fills in the defaults of obj, and returns every reason for which kubectl apply would be refused. If lenient is set, unknown fields
// in the status are allowed.
func (d *definition) admit(ctx context.Context, obj *unstructured.Unstructured, lenient bool) error {
	var problems []error
	for _, path := range pruning.PruneWithOptions(obj.Object, d.structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		if !lenient || !strings.HasPrefix(path, "status.") {
			problems = append(problems, fmt.Errorf("unknown field %s%s", path, d.spellingHint(path)))
		}
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(obj.Object, d.structure)
	defaulting.Default(obj.Object, d.structure)
	invalid := append(validation.ValidateCustomResource(nil, obj.Object, d.validator), listtype.ValidateListSetsAndMaps(nil, d.structure, obj.Object)...)
	if len(invalid)+len(problems) == 0 && d.rules != nil {
		invalid, _ = d.rules.Validate(ctx, nil, d.structure, obj.Object, nil, celconfig.RuntimeCELCostBudget)
	}
	slices.SortFunc(invalid, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	for _, err := range invalid {
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// spellingHint names what was probably meant by a field that the schema lacks.
func (d *definition) spellingHint(path string) string {
	keys, node := strings.Split(path, "."), *d.structure
	for _, key := range keys[:len(keys)-1] {
		name, _, indexed := strings.Cut(key, "[")
		node = node.Properties[name]
		if indexed && node.Items != nil {
			node = *node.Items
		}
	}
	// The code generator begins the description of a retired field with this word. Such a field is no good suggestion.
	retired := func(name string) bool { return strings.HasPrefix(node.Properties[name].Description, "Refused:") }
	return spelling.Hint(keys[len(keys)-1], slices.DeleteFunc(slices.Collect(maps.Keys(node.Properties)), retired))
}
