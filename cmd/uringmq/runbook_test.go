//go:build !race

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/uringmq/uringmq/internal/tools/child"
)

// A step is a command of the runbook, and the lines that it shows of its output.
type step struct {
	command string
	output  []*regexp.Regexp
}

func runbookSteps(t *testing.T) (steps []step) {
	page, err := os.ReadFile("../../docs/runbook.md")
	must(t, err)
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		for line := range strings.SplitSeq(block[1], "\n") {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				steps = append(steps, step{command: command})
			} else {
				last := &steps[len(steps)-1]
				last.output = append(last.output, regexp.MustCompile("(?m)^"+strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*")))
			}
		}
	}
	return steps
}

// billing is the runbook's consumer.
type billing struct {
	rocketmq.PushConsumer
	isFixed, hasBilled atomic.Bool
}

func startBilling(t *testing.T, broker *child.Process) *billing {
	// A retry topic that only its first heartbeat makes takes the client up to 40 s to find.
	if _, errOut, ok := runAt(t, broker.Namesrv, "topic", "create", "%RETRY%billing", "--queues", "1"); !ok {
		t.Fatal(errOut)
	}
	c, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(resolver(broker)), consumer.WithGroupName("billing"), consumer.WithInstance("runbook"))
	must(t, err)
	b := &billing{PushConsumer: c}
	must(t, c.Subscribe("orders", consumer.MessageSelector{Type: consumer.TAG, Expression: "paid"},
		func(ctx context.Context, _ ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			if b.isFixed.Load() {
				b.hasBilled.Store(true)
				return consumer.ConsumeSuccess, nil
			}
			delivery, _ := primitive.GetConcurrentlyCtx(ctx)
			delivery.DelayLevelWhenNextConsume = -1
			return consumer.ConsumeRetryLater, nil
		}))
	must(t, c.Start())
	t.Cleanup(func() { _ = c.Shutdown() })
	return b
}

// commit spares the test the client's 10 s before its first commit.
func (b *billing) commit() {
	_ = b.PushConsumer.(interface{ PersistConsumerOffset() error }).PersistConsumerOffset() // The steps wait for its effect.
}

func TestTheRunbooksExample(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := filepath.Join(dir, "broker.conf")
	must(t, os.WriteFile(config, []byte("brokerName=broker-a\n"), 0o600))
	broker := start(t, serveCommandOn(filepath.Join(dir, "data"), "--config", config))
	self, err := exec.LookPath("uringmq")
	must(t, err)

	var app *billing
	for _, s := range runbookSteps(t) {
		switch {
		case strings.HasPrefix(s.command, "uringmq send") && app == nil:
			app = startBilling(t, broker)
		case strings.HasPrefix(s.command, "uringmq redrive"):
			app.isFixed.Store(true)
		}
		var output []byte
		run := func() (matches bool) {
			if app != nil {
				app.commit()
			}
			shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", s.command)
			// The path has only uringmq, so no step can need Java.
			shell.Dir, shell.Env = dir, []string{"PATH=" + filepath.Dir(self), "URINGMQ_NAMESRV=" + broker.Namesrv, fmt.Sprint("BROKER_PID=", broker.Pid())}
			output, err = shell.CombinedOutput()
			return !slices.ContainsFunc(s.output, func(line *regexp.Regexp) bool { return !line.Match(output) })
		}
		onlyLooks := regexp.MustCompile(`^uringmq (explain|settings)`).MatchString(s.command)
		matches := run()
		for deadline := time.Now().Add(time.Minute); !matches && onlyLooks && time.Now().Before(deadline); matches = run() {
			time.Sleep(100 * time.Millisecond)
		}
		if mustFail := strings.Contains(s.command, "--grace"); !matches || (err != nil) != mustFail {
			t.Fatalf("$ %s\n%s(%v), want %v", s.command, output, err, s.output)
		}
		t.Logf("$ %s\n%s", s.command, output)
	}
	if !app.hasBilled.Load() {
		t.Error("the dead letter has not come again")
	}
	must(t, broker.Stop())
}
