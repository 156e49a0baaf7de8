package cluster

import "syscall"

// Freeze halts the replica where it is, as a paused machine would.
func (o *Operator) Freeze() error { return o.process.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen replica go on.
func (o *Operator) Thaw() error { return o.process.cmd.Process.Signal(syscall.SIGCONT) }
