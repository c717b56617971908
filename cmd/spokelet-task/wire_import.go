package main

import (
	"github.com/spokelet/spokelet/internal/importing"
	"github.com/spokelet/spokelet/internal/importing/installer"
)

func init() { handlers = append(handlers, importing.Task.Handle(installer.Serve)) }
