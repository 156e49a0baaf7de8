// Package manifests gives programs the parts of the installation by which files are judged without a cluster.
package manifests

import "embed"

// Files has the CRDs and the operator's ConfigMap.
//
//go:embed base/crds/*_*.yaml base/config.yaml
var Files embed.FS
