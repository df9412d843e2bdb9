package remoting

import (
	"cmp"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func putGroup(s *session, r request) error {
	config, err := groups.ParseConfig(r.Body)
	if err != nil {
		return err
	}
	receipt, err := s.broker.Groups.Put(&s.deadline, r.user, config)
	if err == nil {
		s.respondOnceStored(r, receipt)
	}
	return err
}

func deleteGroup(s *session, r request) error {
	args := r.args()
	group := args.Text("groupName")
	if args.Err != nil {
		return args.Err
	}
	receipt, err := s.broker.Groups.Delete(&s.deadline, r.user, group, r.Is("cleanOffset", "true"))
	if err == nil {
		s.respondOnceStored(r, receipt)
	}
	return err
}

func groupConfig(s *session, r request) error {
	args := r.args()
	config, err := s.broker.Groups.Config(r.user, args.Text("group"))
	if err := cmp.Or(args.Err, err); err != nil {
		return err
	}
	if !wantsDetails(r) {
		return respondJSON(s, r, config)
	}
	details, err := s.broker.Groups.Details(r.user, config.Name)
	if err != nil {
		return err
	}
	return respondJSON(s, r, struct {
		*groups.Config
		Details wire.GroupDetails `json:"uringmqDetails"`
	}{config, wire.GroupDetails(details)})
}

func allGroups(s *session, r request) error {
	table, err := s.broker.Groups.List(r.user)
	if err != nil {
		return err
	}
	return respondJSON(s, r, struct {
		Version   dataVersion               `json:"dataVersion"`
		Table     map[string]*groups.Config `json:"subscriptionGroupTable"`
		Forbidden struct{}                  `json:"forbiddenTable"`
	}{Version: newDataVersion(), Table: table})
}
