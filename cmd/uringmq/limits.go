package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
)

func addPolicyFlags(flags *pflag.FlagSet, p *broker.Policy) {
	flags.Var(sizeFlag(&p.MaxMessageSize), "max-message-size", fmt.Sprintf("the largest body or batch that a send may have, up to %dMiB", record.MaxBodySize>>20))
	flags.IntVar(&p.MaxPullMessages, "max-pull-messages", p.MaxPullMessages, "the most messages that one pull gets, up to the default")
	flags.BoolVar(&p.AutoCreateTopics, "auto-create-topics", p.AutoCreateTopics, "make a topic on its first send")
	flags.BoolVar(&p.AutoCreateGroups, "auto-create-groups", p.AutoCreateGroups, "make a consumer group on its first use")
	flags.IntVar(&p.DefaultQueues, "default-queues", p.DefaultQueues, "the most queues that a first send gives its topic")
	flags.IntVar(&p.Permission, "permission", p.Permission, "6 to read and write, 4 to leave producers' routes, 2 to refuse pulls")
	flags.DurationVar(&p.TimerMaxDelay, "timer-max-delay", p.TimerMaxDelay, "how far ahead a message may ask to be delivered, up to the default")
	flags.BoolVar(&p.SQLFilters, "sql-filters", p.SQLFilters, "let consumers filter by SQL92")
}

// checkMessageSize rejects a raised limit that a send could never reach. Small segments and frames may undercut the default.
func checkMessageSize(c *node.Config) error {
	const overhead = 64 << 10 // properties, topic and headers
	switch size := c.MaxMessageSize; {
	case size <= record.DefaultMaxBodySize:
	case size > record.MaxBodySize:
		return fmt.Errorf("--max-message-size is %d bytes, and the most is %dMiB: give that, if no message is larger", size, record.MaxBodySize>>20)
	case size+overhead > segment.BatchLimit(c.Store.SegmentSize):
		return fmt.Errorf("--max-message-size is %d bytes, and a message must fit in half a segment: give a --segment-size of 16MiB or more", size)
	case size+overhead > c.MaxFrameSize:
		return fmt.Errorf("--max-message-size is %d bytes, which needs a --max-frame-size of %d or more", size, size+overhead)
	}
	return nil
}

func addLimitFlags(flags *pflag.FlagSet, c *node.Config) {
	addPolicyFlags(flags, &c.Policy)
	addConnectionLimitFlags(flags, &c.Limits)
	flags.Var(sizeFlag(&c.MaxFrameSize), "max-frame-size", "the largest request, up to the default")
	flags.IntVar(&c.MaxParkedPulls, "max-parked-pulls", 0, "the most pulls that may wait for messages (default 65536, or one for each 32KiB of --memory if that is fewer)")
	flags.IntVar(&c.MaxTopics, "max-topics", c.MaxTopics, "refuse new topics once there are this many")
	flags.IntVar(&c.MaxGroups, "max-groups", c.MaxGroups, "refuse new consumer groups once there are this many")
	flags.DurationVar(&c.IdleTimeout, "idle-timeout", c.IdleTimeout, "close a connection that sends nothing for this long")
	flags.Var(sizeFlag(&c.ColdReadRate), "cold-read-rate", "how much a second consumers may read from the disk; 0 is no limit")
}

// addConnectionLimitFlags adds the limits that a name server has too.
func addConnectionLimitFlags(flags *pflag.FlagSet, c *node.Limits) {
	c.OwnsProcess = true
	flags.Var(sizeFlag(&c.Memory), "memory", "the memory to stay within (default the cgroup's limit, or half of the machine's)")
	flags.IntVar(&c.MaxConnections, "max-connections", 0, "the most connections to serve (default 10000, or one for each 64KiB of --memory, 384KiB with TLS, if that is fewer)")
}
