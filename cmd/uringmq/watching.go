package main

import (
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/node"
)

func addWatchFlags(flags *pflag.FlagSet, config *node.Config) {
	flags.StringVar(&config.HTTPListen, "http-listen", node.DefaultHTTPListen, "the address of /healthz")
}
