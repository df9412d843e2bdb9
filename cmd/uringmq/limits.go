package main

import (
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/node"
)

func addLimitFlags(*pflag.FlagSet, *node.Config) {}
