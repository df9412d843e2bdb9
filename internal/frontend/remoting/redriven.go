package remoting

func markRedriven(s *session, r request) error {
	args := r.args()
	topic, queueID, offset := args.Text("topic"), args.Int("queueId", 32), args.Int("queueOffset", 64)
	if args.Err != nil {
		return args.Err
	}
	receipt, err := s.broker.Messages.MarkRedriven(&s.deadline, r.user, topic, queueID, offset)
	if err == nil {
		s.respondOnceStored(r, receipt)
	}
	return err
}
