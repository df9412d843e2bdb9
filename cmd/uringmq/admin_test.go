package main

import (
	"context"
	"fmt"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func joinGroup(ts *testscript.TestScript, _ bool, args []string) {
	conn, err := client.Dial(context.Background(), ts.Getenv("BROKER"))
	ts.Check(err)
	ts.Defer(conn.Close)
	_, err = conn.Do(context.Background(), client.Request{Header: wire.Header{Code: wire.Heartbeat}, Body: fmt.Appendf(nil,
		`{"clientID":"c","consumerDataSet":[{"groupName":%q,"subscriptionDataSet":[{"topic":%q,"subString":"*"}]}]}`, args[0], args[1])})
	ts.Check(err)
}

func sendTimer(ts *testscript.TestScript, _ bool, args []string) {
	conn, err := client.Dial(context.Background(), ts.Getenv("BROKER"))
	ts.Check(err)
	defer conn.Close()
	_, err = conn.Send(context.Background(), client.Queue{Topic: args[0]}, []byte("TIMER_DELAY_SEC\x01"+args[1]), []byte(args[2]))
	ts.Check(err)
}
