package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/server"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/test/harness"
)

const (
	controlCharacters = "\x1b\x7f\u009b\u202e\r"
	unruly            = "a" + controlCharacters + "\nforged line"
)

// plainOutput runs a command that may fail, and wants unruly in its output only as text.
func plainOutput(t *testing.T, args ...string) string {
	t.Helper()
	raw, _ := exec.Command("uringmq", args...).CombinedOutput()
	output := string(raw)
	if strings.ContainsAny(output, controlCharacters) || strings.Contains(output, "\nforged") || !strings.Contains(output, "forged line") {
		t.Errorf("%q printed %q", args, output)
	}
	return output
}

func TestAProducersTextStaysText(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	broker := start(t, serveCommandOn(dir))
	_, err := dial(t, broker.Broker).Send(t.Context(), client.Queue{Topic: "t"}, record.AppendLabels(nil, unruly, []string{"k"}), []byte(unruly))
	must(t, err)
	plainOutput(t, "tail", "t", "--count", "1", "--namesrv", broker.Namesrv)
	plainOutput(t, "find", "k", "--namesrv", broker.Namesrv)
	found := plainOutput(t, "find", "k", "--json", "--namesrv", broker.Namesrv)
	must(t, broker.Stop())
	for _, line := range []string{found, plainOutput(t, "dump", "--dir", dir)} {
		var message struct{ Body string }
		if err := json.Unmarshal([]byte(line), &message); err != nil || message.Body != unruly {
			t.Errorf("%q gave %q, %v", line, message.Body, err)
		}
	}
}

// A cannedSession gives every request the same response.
type cannedSession struct {
	conn         *server.Conn
	code         int
	remark, body string
}

func (s cannedSession) Handle(request *wire.Command) {
	w := wire.Begin(nil, request.Response(s.code), s.remark)
	s.conn.Write(w.EndWith([]byte(s.body)))
}

func (cannedSession) Drained() {}
func (cannedSession) Close()   {}

func serveCanned(t *testing.T, response cannedSession) (address string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() {
		server.Serve(ctx, listener, server.Options{Logger: slog.New(slog.DiscardHandler)}, func(conn *server.Conn) server.Session {
			return cannedSession{conn, response.code, response.remark, response.body}
		})
	})
	t.Cleanup(func() {
		stop()
		serving.Wait()
		must(t, listener.Close())
	})
	return listener.Addr().String()
}

func TestAServersTextStaysText(t *testing.T) {
	t.Parallel()
	refusing := serveCanned(t, cannedSession{code: wire.SystemError, remark: unruly})
	for _, command := range []string{"send t m", "tail t", "topics", "lag", "find k", "redrive g", "reset g t --to last"} {
		plainOutput(t, append(strings.Fields(command), "--namesrv", refusing)...)
	}
	route, err := json.Marshal(wire.Route{
		Brokers: []wire.BrokerData{{Name: "b", Addresses: map[int64]string{0: unruly}}}, Queues: []wire.QueueData{{Broker: "b"}},
	})
	must(t, err)
	plainOutput(t, "send", "t", "m", "--namesrv", serveCanned(t, cannedSession{body: string(route)}))
}

func TestALogLineStaysText(t *testing.T) {
	t.Parallel()
	// The file is logged by name, for its unknown key.
	file := t.TempDir() + "/" + unruly
	must(t, os.Rename(harness.WriteFile(t, "unknownKey=1"), file))
	for _, format := range []string{"text", "json"} {
		plainOutput(t, "serve", "--dry-run", "--dir", t.TempDir(), "--config", file, "--log-format", format)
	}
}

func TestAnErrorCannotCommandATerminal(t *testing.T) {
	t.Parallel()
	plainOutput(t, "bench", "diff", controlCharacters+"forged line", "b.json")
}
