// Package manifests gives programs the base installation, to judge files by and to install.
package manifests

import "embed"

// Files has the folder base.
//
//go:embed base
var Files embed.FS
