package main

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
)

func TestServingGoesOnWhenNobodyReadsTheLog(t *testing.T) {
	t.Parallel()
	for _, fate := range []string{"blocked", "closed"} {
		t.Run(fate, func(t *testing.T) {
			log, stderr, err := os.Pipe()
			must(t, err)
			defer func() { _ = log.Close() }()
			command := serveCommandOn(t.TempDir(), "--log-level", "debug")
			command.Stderr = stderr
			must(t, cmp.Or(command.Start(), stderr.Close()))
			defer func() { _ = command.Process.Kill() }()
			var ready []string
			for lines := bufio.NewScanner(log); ready == nil && lines.Scan(); {
				ready = regexp.MustCompile(`msg=ready broker=(\S+)`).FindStringSubmatch(lines.Text())
			}
			if fate == "closed" {
				must(t, log.Close())
			}
			for range 1000 { // each is logged, and together they overfill a pipe
				socket, err := net.Dial("tcp", ready[1])
				must(t, err)
				must(t, socket.SetDeadline(time.Now().Add(20*time.Second)))
				_, err = io.WriteString(socket, "not a frame")
				must(t, err)
				_, err = io.ReadAll(socket)
				must(t, cmp.Or(err, socket.Close()))
			}
			_, err = dial(t, ready[1]).Send(t.Context(), client.Queue{Topic: "t"}, nil, []byte("b"))
			must(t, err)
			must(t, command.Process.Signal(syscall.SIGTERM))
			must(t, command.Wait())
		})
	}
}
