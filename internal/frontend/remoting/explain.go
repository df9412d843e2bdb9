package remoting

import (
	"context"
	"encoding/json"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
)

// explainTimeout is within the 10 s that the commands wait.
const explainTimeout = 8 * time.Second

func explainMessage(s *session, r request) error {
	args := r.args()
	asked := broker.ExplainRequest{Topic: args.Text("topic"), Key: args.Text("key"), Group: string(r.Field("consumerGroup"))}
	if args.Err != nil {
		return args.Err
	}
	return s.queryListing(r, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(s.ctx, explainTimeout)
		defer cancel()
		stories, err := s.broker.Messages.Explain(ctx, r.user, asked)
		if err != nil {
			return nil, err
		}
		return json.Marshal(stories)
	})
}
