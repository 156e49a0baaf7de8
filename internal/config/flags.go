package config

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	cliflag "k8s.io/component-base/cli/flag"
)

// keyAnnotation has the key of the file that a flag overrides.
const keyAnnotation = "key"

// Settings is the configuration file with the flags applied, and the flags that have no key in the file.
type Settings struct {
	Config

	// These have a flag, but no key in the file.
	File                string
	FallbackFile        string
	CreateConfig        bool
	GuardData           bool
	Kubeconfig          string
	KueueNamespaces     []string
	WorkerKubeconfigDir string
	UsageInterval       time.Duration
	HistoryMaxAge       time.Duration
	HistoryMaxBytes     resource.QuantityValue
	StallTimeout        time.Duration
	AllEvents           bool
	CheckConfig         bool
	Version             bool
	Help                bool
	workers             int
	gates               map[string]bool

	Source  Source
	Notices []Notice
}

// Built lists what is compiled into the operator, so that other names can be refused or reported.
type Built struct {
	// Frameworks are the names of the kinds of job that it queues.
	Frameworks []string
	// GroupKinds are the keys of controller.groupKindConcurrency that have workers of their own.
	GroupKinds []string
}

// Load reads the arguments and the file that they name. The flags in logging are accepted beside our own.
func Load(args []string, logging *flag.FlagSet, built Built) (*Settings, error) {
	s := &Settings{Config: defaults()}
	flags, err := s.parse(args, logging)
	if err != nil || s.Help || s.Version {
		return s, err
	}
	if s.File == "" {
		return s.finish(built, flags)
	}
	return s.loadFiles(func(source Source) (*Settings, error) {
		loaded := &Settings{Config: defaults(), Source: source}
		if err := loaded.read([]byte(source.Text)); err != nil {
			return nil, fmt.Errorf("configuration file %s: %w", s.File, err)
		}
		// The flags are parsed again, so that they win over the file.
		flags, err := loaded.parse(args, logging)
		if err != nil {
			return nil, err
		}
		return loaded.finish(built, flags)
	})
}

// Parse is Load for the text of a file, with no flags.
func Parse(text []byte, built Built) (*Settings, error) {
	s := &Settings{Config: defaults()}
	if err := s.read(text); err != nil {
		return nil, err
	}
	return s.finish(built, s.flags(new(flag.FlagSet))) // Binding the flags sets their defaults.
}

func (s *Settings) finish(built Built, flags *pflag.FlagSet) (*Settings, error) {
	if s.FeatureGates == nil {
		s.FeatureGates = map[string]bool{}
	}
	maps.Copy(s.FeatureGates, s.gates)
	s.complete()
	if errs := s.validate(built, flags.Changed("workers")); len(errs) > 0 {
		return nil, validationError(errs, flags)
	}
	s.normalize(built)
	return s, nil
}

// Usage describes every flag.
func Usage(logging *flag.FlagSet) string {
	s := &Settings{Config: defaults()}
	return s.flags(logging).FlagUsages()
}

func (s *Settings) parse(args []string, logging *flag.FlagSet) (*pflag.FlagSet, error) {
	flags := s.flags(logging)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q: write a flag's value as --flag=value", flags.Arg(0))
	}
	return flags, nil
}

// flags binds each flag to its setting. A flag that overrides a key takes the key's current value as its default.
func (s *Settings) flags(logging *flag.FlagSet) *pflag.FlagSet {
	f := pflag.NewFlagSet("sluice", pflag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.SortFlags = false
	f.StringVar(&s.File, "config", "", "Configuration file. A flag wins over it")
	f.BoolVar(&s.CreateConfig, "create-config", false, "If the folder of --config is empty, use the shipped configuration, and create the ConfigMap sluice-config with it")
	f.StringVar(&s.FallbackFile, "fallback-config", "", "File to use if --config is broken. The leader stores it in the ConfigMap sluice-config-fallback, with the file's name as its key")
	f.BoolVar(&s.GuardData, "guard-data", false, "Create the admission policy sluice-keep, which refuses the deletion of Sluice's CRDs and namespace")
	f.BoolVar(&s.CheckConfig, "check-config", false, "Print the effective configuration and its notices, and exit")
	f.StringVar(&s.Kubeconfig, "kubeconfig", "", "Kubeconfig file. Without it: $KUBECONFIG, ~/.kube/config, then the pod's service account")
	f.BoolVar(&s.AllEvents, "all-events", false, "Emit an event for each routine step too, as Kueue does")
	f.StringSliceVar(&s.KueueNamespaces, "kueue-namespaces", []string{"kueue-system"}, "Where Kueue may be installed, beside our own namespace. Sluice stands aside while it runs")
	f.StringVar(&s.WorkerKubeconfigDir, "worker-kubeconfig-dir", "/etc/multikueue/kubeconfigs", "The only folder from which a MultiKueueCluster's Path is read")
	f.DurationVar(&s.StallTimeout, "stall-timeout", 5*time.Minute, "Fail the liveness probe when one piece of work has taken this long")
	f.DurationVar(&s.UsageInterval, "usage-interval", time.Minute, "Time between checkpoints of the usage ledgers, or 0 to keep none")
	f.DurationVar(&s.HistoryMaxAge, "history-max-age", 90*24*time.Hour, "How long the records of ended jobs are kept")
	s.HistoryMaxBytes.Quantity = resource.MustParse("128Mi")
	f.Var(&s.HistoryMaxBytes, "history-max-bytes", "The most room that those records may take in etcd, over all namespaces")
	f.IntVar(&s.workers, "workers", 0, fmt.Sprintf("Workers of every controller. Without it: controller.groupKindConcurrency, then %d", defaultWorkers))
	f.Var(cliflag.NewMapStringBool(&s.gates), "feature-gates", "Kueue's feature gates, as `Name=true,Other=false`. Others in the file stay")
	s.overridingFlags(f)
	f.BoolVar(&s.Version, "version", false, "Print the version and exit")
	f.BoolVarP(&s.Help, "help", "h", false, "Print this text and exit")
	f.AddGoFlagSet(logging)
	return f
}

func (c *Config) overridingFlags(f *pflag.FlagSet) {
	override(f, f.StringVar, &c.Namespace, "namespace", "namespace", "Namespace of the operator's Lease, Secret and Service")
	override(f, f.StringSliceVar, &c.Integrations.Frameworks, "frameworks", "integrations.frameworks", "Kinds of job to queue")
	override(f, f.StringSliceVar, &c.Integrations.LabelKeysToCopy, "label-keys-to-copy", "integrations.labelKeysToCopy", "Labels that go from a job to its new Workload")
	override(f, f.BoolVar, &c.ManageJobsWithoutQueueName, "manage-jobs-without-queue-name", "manageJobsWithoutQueueName", "Hold jobs that name no queue too")

	f.Func("webhook-bind-address", fmt.Sprintf("TLS `address` of the webhooks (default %q)", c.Webhook.Address()), c.Webhook.setAddress)
	override(f, f.StringVar, &c.Metrics.BindAddress, "metrics-bind-address", "metrics.bindAddress", "TLS `address` of /metrics, or 0 for none")
	override(f, f.StringVar, &c.Health.HealthProbeBindAddress, "health-probe-bind-address", "health.healthProbeBindAddress", "HTTP `address` of the probes, or 0 for none")
	override(f, f.StringVar, &c.PprofBindAddress, "pprof-bind-address", "pprofBindAddress", "HTTP `address` of /debug/pprof/, open to all who reach it, or 0 for none")
	override(f, f.BoolVar, &c.InternalCertManagement.Enable, "internal-cert-management", "internalCertManagement.enable", "Make and renew the listeners' certificate")
	override(f, f.StringVar, &c.Webhook.CertDir, "webhook-cert-dir", "webhook.certDir", "Where tls.crt and tls.key are read otherwise")

	election := &c.LeaderElection
	override(f, f.BoolVar, &election.LeaderElect, "leader-elect", "leaderElection.leaderElect", "Run the controllers only while holding the Lease")
	override(f, f.DurationVar, &election.LeaseDuration.Duration, "leader-elect-lease-duration", "leaderElection.leaseDuration", "How long a standby waits for a silent leader")
	override(f, f.DurationVar, &election.RenewDeadline.Duration, "leader-elect-renew-deadline", "leaderElection.renewDeadline", "How long a leader goes on without renewing")
	override(f, f.DurationVar, &election.RetryPeriod.Duration, "leader-elect-retry-period", "leaderElection.retryPeriod", "How often the leader renews")

	override(f, f.Float32Var, &c.ClientConnection.QPS, "kube-api-qps", "clientConnection.qps", "Requests a second of all controllers together; negative for no limit")
	override(f, f.IntVar, &c.ClientConnection.Burst, "kube-api-burst", "clientConnection.burst", "Requests allowed at once above that rate")
	override(f, f.DurationVar, &c.Controller.CacheSyncTimeout.Duration, "cache-sync-timeout", "controller.cacheSyncTimeout", "How long to wait for the first read of the cluster before exiting")
}

// override defines a flag for a setting that also has a key in the file.
func override[T any](f *pflag.FlagSet, define func(*T, string, T, string), setting *T, name, key, usage string) {
	define(setting, name, *setting, usage)
	f.Lookup(name).Annotations = map[string][]string{keyAnnotation: {key}}
}

// validationError joins errs, and names the flag instead of the key where a flag gave the value.
func validationError(errs field.ErrorList, flags *pflag.FlagSet) error {
	lines := make([]string, len(errs))
	for i, err := range errs {
		key, _, _ := strings.Cut(err.Field, "[")
		flags.Visit(func(f *pflag.Flag) {
			if keys := f.Annotations[keyAnnotation]; len(keys) > 0 && keys[0] == key {
				err.Field = "--" + f.Name
			}
		})
		lines[i] = err.Error()
	}
	return fmt.Errorf("invalid configuration:\n  %s", strings.Join(lines, "\n  "))
}
