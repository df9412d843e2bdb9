package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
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

func checkGroupName(name string) error { return errs.Invalid.Wrap(record.CheckGroup(name)) }

// checkGroup rejects a group that the user may not use, or whose name is not valid.
func checkGroup(user *auth.Principal, name string) error {
	return cmp.Or(user.Allow(auth.UseGroup, []byte(name)), checkGroupName(name))
}

// findTopic returns a topic on which the user may do the action. The right comes first, so that names cannot be guessed.
func (s *state) findTopic(user *auth.Principal, action auth.Action, name []byte) (*topics.Topic, error) {
	if err := user.Allow(action, name); err != nil {
		return nil, err
	}
	if t := s.topics.Find(name); t != nil {
		return t, nil
	}
	if err := record.CheckTopic(string(name)); err != nil {
		return nil, errs.Invalid.Wrap(err)
	}
	return nil, errs.TopicNotFound.Errorf("topic %s does not exist", string(name))
}

// A GroupQueue is a consumer group in one queue.
type GroupQueue struct {
	Group   string
	Topic   []byte
	QueueID int64
}

// findQueue returns a queue that the user may consume as a member of the group.
func (s *state) findQueue(user *auth.Principal, at *GroupQueue) (*topics.Topic, *store.Queue, error) {
	if err := checkGroup(user, at.Group); err != nil {
		return nil, nil, err
	}
	t, err := s.findTopic(user, auth.Subscribe, at.Topic)
	if err != nil {
		return nil, nil, err
	}
	q, err := t.Queue(at.QueueID)
	return t, q, err
}

// admitGroup rejects a group that does not exist and cannot be made.
func (s *state) admitGroup(name string) error {
	if s.config.AutoCreateGroups && s.settings.HasRoom() || s.settings.Has(name) || isSystemGroup(name) {
		return nil
	}
	if err := checkGroupName(name); err != nil {
		return err
	}
	if !s.config.AutoCreateGroups {
		return errs.GroupNotFound.Errorf("group %s does not exist, and the broker makes none by itself: use uringmq group create", name)
	}
	if s.hasOffsets(name) {
		return nil
	}
	return s.settings.CheckRoom(name)
}

// admitRetries is admitGroup that also bounds the retry topics of system groups, which need no listing and can have any name.
func (s *state) admitRetries(group string) error {
	if err := s.admitGroup(group); err != nil {
		return err
	}
	if s.groupExists(group) || s.topics.Find([]byte(record.RetryPrefix+group)) != nil || s.topics.Find([]byte(record.DeadLetterPrefix+group)) != nil {
		return nil
	}
	return s.settings.CheckRoom(group)
}

// groupExists includes a group that has consumed without being listed, or since it was deleted.
func (s *state) groupExists(name string) bool { return s.settings.Has(name) || s.hasOffsets(name) }

func (s *state) hasOffsets(group string) bool {
	return !isSystemGroup(group) && s.offsets.HasGroup(group)
}
