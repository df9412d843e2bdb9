package remoting

import (
	"strconv"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// listTimers responds with one page of records. The fields nextDue and nextHandle are the due and the handle to ask for next.
func listTimers(s *session, r request) error {
	const defaultCount = 32
	args := r.args()
	topic, count := string(r.Field("topic")), int(args.IntOr("count", 32, defaultCount))
	from := store.TimerKey{Due: args.IntOr("due", 64, 0), Handle: args.IntOr("handle", 64, 0)}
	if args.Err != nil {
		return args.Err
	}
	return s.query(r, func() error {
		turn, err := s.conn.Memory.ReserveListing()
		if err != nil {
			return err
		}
		ctx, cancel := s.withTimeout(s.ctx)
		defer cancel()
		list, err := s.broker.Messages.ListTimers(ctx, r.user, topic, from, count, s.results.lend)
		turn.Release()
		if err != nil {
			return err
		}
		return s.write(r.header, list.Records, intField("pending", list.Pending), wire.TextField("more", strconv.FormatBool(list.HasMore)),
			intField("nextDue", list.Next.Due), intField("nextHandle", list.Next.Handle))
	})
}
