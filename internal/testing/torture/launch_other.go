//go:build !linux

package torture

import "os/exec"

func launch(cmd *exec.Cmd, _ <-chan struct{}) error { return cmd.Start() }
