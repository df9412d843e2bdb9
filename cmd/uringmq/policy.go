package main

import (
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/broker"
)

func addPolicyFlags(flags *pflag.FlagSet, p *broker.Policy) {
	flags.Var(sizeFlag(&p.MaxMessageSize), "max-message-size", "the largest body or batch that a send may have, up to the default")
	flags.BoolVar(&p.AutoCreateTopics, "auto-create-topics", p.AutoCreateTopics, "make a topic on its first send")
	flags.BoolVar(&p.AutoCreateGroups, "auto-create-groups", p.AutoCreateGroups, "make a consumer group on its first use")
	flags.IntVar(&p.DefaultQueues, "default-queues", p.DefaultQueues, "the most queues that a first send gives its topic")
	flags.IntVar(&p.Permission, "permission", p.Permission, "6 to read and write, 4 to leave producers' routes, 2 to refuse pulls")
	flags.DurationVar(&p.TimerMaxDelay, "timer-max-delay", p.TimerMaxDelay, "how far ahead a message may ask to be delivered, up to the default")
	flags.BoolVar(&p.SQLFilters, "sql-filters", p.SQLFilters, "let consumers filter by SQL92")
}
