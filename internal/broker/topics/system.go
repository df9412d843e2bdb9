package topics

import (
	"maps"
	"slices"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// Template is the topic whose route producers borrow for one that does not exist yet.
const Template = "TBW102"

// Trace is the topic to which clients send their traces.
const Trace = "RMQ_SYS_TRACE_TOPIC"

// Undecided is the topic of the messages whose transactions nobody decided.
const Undecided = store.UndecidedTopic

// replySuffix follows the cluster's name in the topic by whose route replies travel.
const replySuffix = "_REPLY_TOPIC"

// reserved are the names that mean something to RocketMQ's clients and tools.
var reserved = []string{
	Template,
	"SCHEDULE_TOPIC_XXXX",
	"RMQ_SYS_TRANS_HALF_TOPIC",
	"RMQ_SYS_TRANS_OP_HALF_TOPIC",
	"rmq_sys_wheel_timer",
}

// routeBroker gives the broker's name a route, by which rocketmq-proxy finds its address.
func (r *Registry) routeBroker(name string) {
	if _, taken := r.routeOnly[name]; !taken && name != "" {
		r.broker, r.routeOnly[name] = name, Plain(1)
	}
}

// dropRoute tells the watcher of a deleted topic. The broker's name keeps a route.
func (r *Registry) dropRoute(name string) {
	if name == r.broker {
		r.watcher.PutTopic(name, r.routeOnly[name])
	} else {
		r.watcher.DropTopic(name)
	}
}

func (r *Registry) checkUnreserved(name string) error {
	if _, routeOnly := r.routeOnly[name]; routeOnly && name != r.broker || slices.Contains(reserved, name) {
		return errs.Invalid.Errorf("the topic name %s is reserved", name)
	}
	return nil
}

// SystemNames lists the topics that consoles set apart from applications' own.
func (r *Registry) SystemNames() []string {
	names := slices.Concat(slices.Collect(maps.Keys(r.routeOnly)), reserved, []string{Trace, Undecided})
	slices.Sort(names)
	return slices.Compact(names)
}
