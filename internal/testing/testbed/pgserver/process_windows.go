package pgserver

import "syscall"

func unprivileged() (*account, error) { return nil, nil }

func procAttr(*account) *syscall.SysProcAttr { return nil }
