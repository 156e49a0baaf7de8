// Package manifests gives programs the base installation, to judge files by and to install.
package manifests

import (
	"embed"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// These say where the manifests keep the operator's configuration: under a key of a ConfigMap in a namespace.
const (
	ConfigKey     = "config.yaml"
	ConfigMapName = "sluice-config"
	Namespace     = "sluice-system"
)

// Files has the folder base.
//
//go:embed base
var Files embed.FS

//go:embed base/config.yaml
var configMap []byte

// ConfigMap returns the configuration that a new installation starts with.
func ConfigMap() *corev1.ConfigMap {
	shipped := new(corev1.ConfigMap)
	if err := yaml.UnmarshalStrict(configMap, shipped); err != nil {
		panic(err) // The file is compiled in, so any test would have found this.
	}
	return shipped
}
