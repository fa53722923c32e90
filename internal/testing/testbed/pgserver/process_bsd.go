//go:build unix && !linux

package pgserver

import "syscall"

// dieWithParent does nothing: macOS has no parent-death signal.
func dieWithParent(*syscall.SysProcAttr) {}
