//go:build !linux && !darwin

package sandbox

import "os/exec"

func startChild(*exec.Cmd) (cleanUp func(), err error) { return nil, errUnsupportedOS }
