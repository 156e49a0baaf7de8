// Package version says which release a program is.
package version

import "runtime/debug"

// stamped is set by the linker in make dist.
var stamped string

// String returns the version that make dist has stamped, or else the one that the Go toolchain recorded.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && stamped == "" {
		return info.Main.Version
	}
	return stamped
}
