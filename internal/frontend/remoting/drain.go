package remoting

import (
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// drainBroker starts a drain, undoes it or leaves it alone, and responds with what is left.
func drainBroker(s *session, r request, _ broker.Status) error {
	args, action, assumeRead := r.args(), string(r.Field("action")), strings.Fields(string(r.Field("assumeRead")))
	var grace *time.Duration
	if r.Field("graceMillis") != nil {
		grace = new(time.Duration(args.Int("graceMillis", 32)) * time.Millisecond)
	}
	if args.Err != nil {
		return args.Err
	}
	return s.queryListing(r, func() (_ []byte, err error) {
		ctx, cancel := s.withTimeout(s.ctx)
		defer cancel()
		switch action {
		case wire.DrainStart:
			err = s.broker.Drain.Start(ctx, r.user, grace)
		case wire.DrainUndo:
			err = s.broker.Drain.Undo(ctx, r.user)
		case wire.DrainStatus, "":
		default:
			err = errs.Invalid.Errorf("the action is %.64q: it must be %s, %s or %s", action, wire.DrainStart, wire.DrainStatus, wire.DrainUndo)
		}
		if err != nil {
			return nil, err
		}
		report, err := s.broker.Drain.Report(ctx, r.user, assumeRead)
		return wire.AppendJSON(nil, report), err
	})
}
