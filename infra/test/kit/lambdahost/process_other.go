//go:build !linux

package lambdahost

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }

func (p *Process) awaitStop() {}

// Usage is not measured on this system.
func (p *Process) Usage() Usage { return Usage{} }
