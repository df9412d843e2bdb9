package main

import (
	"context"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
)

// giveUp sends a half message for each body, and stays connected without a verdict until it is given up.
func giveUp(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := client.Dial(ctx, ts.Getenv("BROKER"))
	ts.Check(err)
	defer conn.Close()
	for i, body := range args[1:] {
		_, err := conn.Send(ctx, client.Queue{Topic: args[0]}, []byte("TRAN_MSG\x01true\x02PGROUP\x01checkout\x02UNIQ_KEY\x01"+body), []byte(body))
		ts.Check(err)
		for pulled := (client.Pulled{}); len(pulled.Records) == 0; time.Sleep(10 * time.Millisecond) {
			pulled, _ = conn.Pull(ctx, client.Queue{Topic: topics.Undecided}.PullRequest(int64(i), 1, "*", 0)) // the topic may be yet to come
			ts.Check(ctx.Err())
		}
	}
}
