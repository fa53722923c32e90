package pgserver

import "syscall"

// dieWithParent uses SIGQUIT, PostgreSQL's immediate shutdown, which unlike
// SIGKILL frees its shared memory.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGQUIT }
