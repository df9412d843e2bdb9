package main

import (
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/node"
)

func addLimitFlags(flags *pflag.FlagSet, c *node.Config) {
	addPolicyFlags(flags, &c.Policy)
	c.OwnsProcess = true
	flags.Var(sizeFlag(&c.Memory), "memory", "the memory to stay within (default the cgroup's limit, or half of the machine's)")
	flags.IntVar(&c.MaxConnections, "max-connections", 0, "the most connections to serve (default 10000, or one for each 64KiB of --memory if that is fewer)")
	flags.Var(sizeFlag(&c.MaxFrameSize), "max-frame-size", "the largest request, up to the default")
	flags.IntVar(&c.MaxParkedPulls, "max-parked-pulls", 0, "the most pulls that may wait for messages (default 65536, or one for each 32KiB of --memory if that is fewer)")
	flags.IntVar(&c.MaxTopics, "max-topics", c.MaxTopics, "refuse new topics once there are this many")
	flags.IntVar(&c.MaxGroups, "max-groups", c.MaxGroups, "refuse new consumer groups once there are this many")
	flags.DurationVar(&c.IdleTimeout, "idle-timeout", c.IdleTimeout, "close a connection that sends nothing for this long")
	flags.Var(sizeFlag(&c.ColdReadRate), "cold-read-rate", "how much a second consumers may read from the disk; 0 is no limit")
}
