package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	kueue "github.com/sluice/sluice/apis/kueue/v1beta2"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/job/builtin"
	"github.com/sluice/sluice/internal/kube/jsondoc"
	"github.com/sluice/sluice/manifests"
)

const (
	configurationKey = "config.yaml"
	placeholderImage = "sluice:dev"
)

// bundle is Sluice's manifests, with a configuration that continues what Kueue was configured to do.
type bundle struct {
	operatorRef
	// operator is everything that can be applied while Kueue runs. The other objects are applied in steps of their own.
	operator, webhooks, crds, apiServices []*document
	// placeholder means that the Deployment still has placeholderImage, which no cluster can pull.
	placeholder bool
	// mounts are the folders and files that volumes add to the operator's container.
	mounts []string

	configuration []byte
	settings      *config.Settings
	kueueLease    types.NamespacedName
}

func (b *bundle) servesOldWorkloads() bool {
	return slices.ContainsFunc(b.crds, func(crd *document) bool {
		return kindOf(crd) == workloadKind && len(jsondoc.At[[]any](crd.Object, "spec", "versions")) > 1
	})
}

// Shipped returns the base installation.
func Shipped() ([]*document, error) {
	files := filesys.MakeFsInMemory()
	err := fs.WalkDir(manifests.Files, "base", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := manifests.Files.ReadFile(path)
		return errors.Join(err, files.WriteFile("/"+path, text))
	})
	if err != nil {
		return nil, err
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, "/base")
	if err != nil {
		return nil, err
	}
	var docs []*document
	for _, resource := range built.Resources() {
		text, err := resource.MarshalJSON()
		doc := new(document)
		if err := errors.Join(err, doc.UnmarshalJSON(text)); err != nil {
			return nil, err
		}
		docs = append(docs, doc)
	}
	return docs, nil
}

func (m *Migration) prepare() (*bundle, error) {
	b := new(bundle)
	var deployments, configMaps []*document
	for _, given := range m.opts.Manifests {
		switch doc, kind := given.DeepCopy(), given.GroupVersionKind(); {
		case kind == mutatingKind || kind == validatingKind:
			b.webhooks = append(b.webhooks, doc)
		case kind == apiServiceKind:
			b.apiServices = append(b.apiServices, doc)
		case kind == crdKind && jsondoc.At[string](doc.Object, "spec", "group") == kueue.GroupName:
			b.crds = append(b.crds, doc)
		case kind.Kind == "Deployment":
			deployments = append(deployments, doc)
		case kind.Kind == "ConfigMap" && jsondoc.At[string](doc.Object, "data", configurationKey) != "":
			configMaps = append(configMaps, doc)
		case kind.Kind != "Namespace":
			b.operator = append(b.operator, doc)
		default:
			b.operator = slices.Insert(b.operator, 0, doc)
		}
	}
	if len(deployments) == 1 && len(configMaps) == 0 {
		// The packaged manifests leave it out, so that an upgrade keeps the configuration.
		shipped := &document{Object: jsondoc.Decode(jsondoc.Encode(manifests.ConfigMap()))}
		shipped.SetNamespace(deployments[0].GetNamespace())
		configMaps = append(configMaps, shipped)
	}
	if len(deployments) != 1 || len(configMaps) != 1 || len(b.webhooks) != 2 || len(b.crds) == 0 || !isSluices(b.crds[0]) {
		return nil, errors.New("the manifests must be one whole installation of Sluice, with its CRDs, one Deployment, at most one configuration and both webhook configurations")
	}
	deployment, files := deployments[0], jsondoc.At[object](configMaps[0].Object, "data")
	b.operator = append(b.operator, configMaps[0], deployment)
	b.Namespace, b.Deployment = deployment.GetNamespace(), deployment.GetName()
	containers := jsondoc.At[[]any](deployment.Object, "spec", "template", "spec", "containers")
	if b.Namespace == "" || len(containers) == 0 || jsondoc.At[string](containers[0], "image") == "" {
		return nil, errors.New("the Deployment in the manifests needs a namespace and an image")
	}
	container := jsondoc.At[object](containers[0])
	for _, mount := range jsondoc.At[[]any](container, "volumeMounts") {
		b.mounts = append(b.mounts, jsondoc.At[string](mount, "mountPath"))
	}
	b.placeholder = m.opts.Image == "" && container["image"] == placeholderImage
	container["image"] = cmp.Or(m.opts.Image, jsondoc.At[string](container, "image"))

	if err := m.carryConfiguration(b, jsondoc.At[string](files, configurationKey)); err != nil {
		return nil, fmt.Errorf("carrying the configuration over: %w\n  Give a corrected copy of Kueue's file with --config", err)
	}
	if !usesLeaderElection(container, b.settings) {
		return nil, errors.New("the manifests turn leader election off, so Sluice would admit while Kueue still does: turn it on for the takeover")
	}
	files[configurationKey] = string(b.configuration)
	b.Lease = types.NamespacedName{Namespace: b.settings.LeaderElection.ResourceNamespace, Name: b.settings.LeaderElection.ResourceName}
	return b, nil
}

// usesLeaderElection reports whether the operator will wait for its Lease. The last flag overrides earlier ones and the file.
func usesLeaderElection(container object, settings *config.Settings) bool {
	on := settings.LeaderElection.LeaderElect
	for _, arg := range jsondoc.At[[]any](container, "args") {
		if name, value, _ := strings.Cut(fmt.Sprint(arg), "="); name == "--leader-elect" {
			on, _ = strconv.ParseBool(cmp.Or(value, "true")) // With anything else it does not start.
		}
	}
	return on
}

// carryConfiguration builds Sluice's configuration. The settings for queueing come from Kueue's file, and those for the process, such as
// ports and leader election, from the file in the manifests.
func (m *Migration) carryConfiguration(b *bundle, shipped string) error {
	own, _, ownErr := config.Upgrade([]byte(shipped))
	file, notices, err := config.Upgrade(m.kueue.configuration)
	b.kueueLease.Namespace = cmp.Or(jsondoc.At[string](file, "leaderElection", "resourceNamespace"), m.opts.KueueNamespace)
	b.kueueLease.Name = cmp.Or(jsondoc.At[string](file, "leaderElection", "resourceName"), config.KueueLease)
	if m.opts.Configuration != nil {
		file, notices, err = config.Upgrade(m.opts.Configuration)
	}
	err = errors.Join(ownErr, err)
	if err != nil || file == nil {
		return cmp.Or(err, errors.New("the file is empty"))
	}
	for _, key := range []string{"controller", "health", "internalCertManagement", "leaderElection", "webhook"} {
		if file[key] != nil && !reflect.DeepEqual(file[key], own[key]) {
			m.note("These settings are about the process, and Sluice keeps its own", key)
		}
		delete(file, key)
		if own[key] != nil {
			file[key] = own[key]
		}
	}
	file["namespace"] = b.Namespace
	if file["managedJobsNamespaceSelector"] == nil {
		file["managedJobsNamespaceSelector"] = metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			outside(metav1.NamespaceSystem, m.opts.KueueNamespace, b.Namespace),
		}}
	}
	if m.opts.Configuration == nil {
		m.carryFromContainer(file)
	}
	if b.configuration, err = yaml.Marshal(file); err != nil {
		return err
	}
	if b.settings, err = config.Parse(b.configuration, config.Built{Frameworks: builtin.AllFrameworks()}); err != nil {
		return err
	}
	for _, notice := range append(notices, b.settings.Notices...) {
		if !notice.AboutWorkers() {
			m.note("In the configuration: "+notice.Message, notice.Key)
		}
	}
	return nil
}

func outside(namespaces ...string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: namespaces}
}

var (
	gateFlag   = regexp.MustCompile(`-feature-gates[= ](\S+)`)
	minorOfTag = regexp.MustCompile(`:v0\.(\d+)\.`)
)

// carryFromContainer adds to a configuration what Kueue's flags and version imply.
func (m *Migration) carryFromContainer(file object) {
	container, gates := m.kueue.deployment.Spec.Template.Spec.Containers[0], object{}
	maps.Copy(gates, jsondoc.At[object](file, "featureGates"))
	for _, flag := range gateFlag.FindAllStringSubmatch(strings.Join(container.Args, " "), -1) {
		for setting := range strings.SplitSeq(flag[1], ",") {
			if name, value, ok := strings.Cut(setting, "="); ok {
				gates[name], _ = strconv.ParseBool(value) // Kueue would not have started.
				file["featureGates"] = gates
			}
		}
	}
	if file["waitForPodsReady"] != nil || gates["DisableWaitForPodsReady"] != nil {
		return
	}
	const firstWithDefault = 19
	if tag := minorOfTag.FindStringSubmatch(container.Image); tag == nil {
		m.note("The image does not tell Kueue's version. Sluice evicts a job whose pods are not ready in 30 minutes, as Kueue does from v0.19", "waitForPodsReady")
	} else if minor, _ := strconv.Atoi(tag[1]); minor < firstWithDefault {
		config.KeepPodsReadyOff(file)
		m.note("It is on by default in Sluice, but was not in this Kueue, so the feature gate DisableWaitForPodsReady is set", "waitForPodsReady")
	}
}
