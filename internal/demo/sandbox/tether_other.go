//go:build !linux && !darwin

package sandbox

import "os/exec"

func startTethered(*exec.Cmd) (release func(), err error) { return nil, errUnsupportedOS }
