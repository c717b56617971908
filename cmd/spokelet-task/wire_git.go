package main

import (
	"github.com/spokelet/spokelet/pkg/source"
	"github.com/spokelet/spokelet/pkg/source/checkout"
)

func init() { handlers = append(handlers, source.Checkout.Handle(checkout.Run)) }
