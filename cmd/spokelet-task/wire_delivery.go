package main

import (
	"github.com/spokelet/spokelet/pkg/bundle"
	"github.com/spokelet/spokelet/pkg/render"
)

func init() { handlers = append(handlers, bundle.GroupPicks.Handle(render.GroupPicks)) }
