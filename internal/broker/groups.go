package broker

import (
	"context"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/groupconfig"
	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// systemGroups consume without being listed: RocketMQ's built-in groups, and those of uringmq's own commands.
var systemGroups = []string{
	"TOOLS_CONSUMER", "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP", "CID_ONS-HTTP-PROXY", "CID_ONSAPI_PULL", "CID_ONSAPI_PERMISSION", "CID_ONSAPI_OWNER",
	"uringmq", record.RedriveGroup,
}

func isSystemGroup(name string) bool {
	return slices.Contains(systemGroups, name) || strings.HasPrefix(name, "CID_RMQ_SYS_")
}

// retryTopic returns a group's retry topic, made if need be. It has only one queue if there is no memory for more.
func (b *Broker) retryTopic(ctx context.Context, group string) (*topics.Topic, error) {
	queues := max(b.settings.Get(group).RetryQueues, 1)
	if !b.memory.stored.Fits(int64(queues-1)*topics.QueueCost, quota.Normal) {
		queues = 1
	}
	return b.topics.Ensure(ctx, record.RetryPrefix+group, topics.Plain(queues))
}

func (s *session) putGroup(request *wire.Command) error {
	config, err := groupconfig.Parse(request.Body)
	if err != nil {
		return err
	}
	ticket, err := s.applyGroup(config)
	if err == nil {
		s.replyOnceStored(request, ticket)
	}
	return err
}

func (s *session) applyGroup(config *groupconfig.Config) (store.Receipt, error) {
	ticket, err := s.settings.Put(&s.patience, config)
	if err != nil {
		return ticket, err
	}
	s.groupAltered(config.Name)
	// The retry topic only grows: queues taken out of its route would strand their messages.
	if t := s.topics.Find([]byte(record.RetryPrefix + config.Name)); t != nil && t.WriteQueues < config.RetryQueues {
		grown := t.Config
		grown.ReadQueues, grown.WriteQueues = max(t.ReadQueues, config.RetryQueues), config.RetryQueues
		_, err = s.topics.Put(&s.patience, t.Name(), grown)
	}
	return ticket, err
}

func (s *session) deleteGroup(request *wire.Command) error {
	args := wire.Args{Command: request}
	group := groupIn(&args, "groupName")
	if args.Err != nil {
		return args.Err
	}
	if s.config.Side != nil {
		return errSlave
	}
	if request.Is("cleanOffset", "true") {
		s.offsets.ForgetGroup(group, len(s.consumers.Members(group)) > 0)
		if _, err := s.offsets.Save(&s.patience); err != nil {
			return err
		}
	}
	ticket, err := s.settings.Delete(&s.patience, group)
	if err != nil {
		return err
	}
	s.stats.Drop("", group)
	s.groupAltered(group)
	s.replyOnceStored(request, ticket)
	return nil
}

func (s *session) groupConfig(request *wire.Command) error {
	args := wire.Args{Command: request}
	group := groupIn(&args, "group")
	if args.Err != nil {
		return args.Err
	}
	if err := s.admitGroup(group); err != nil {
		return err
	}
	return replyJSON(s, request, s.settings.Get(group))
}

func (s *session) allGroups(request *wire.Command) error {
	return replyJSON(s, request, struct {
		Version   dataVersion                    `json:"dataVersion"`
		Table     map[string]*groupconfig.Config `json:"subscriptionGroupTable"`
		Forbidden struct{}                       `json:"forbiddenTable"`
	}{Version: newDataVersion(), Table: s.settings.All()})
}
