package cluster

import "syscall"

// Freeze halts the replica where it is, as a paused machine would.
func (o *Operator) Freeze() error {
	o.frozen.Store(true)
	return o.process.cmd.Process.Signal(syscall.SIGSTOP)
}

// Thaw lets a frozen replica go on.
func (o *Operator) Thaw() error {
	o.frozen.Store(false)
	return o.process.cmd.Process.Signal(syscall.SIGCONT)
}
