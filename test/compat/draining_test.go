//go:build system && !race

package compat

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
)

func TestSystemClientsDrainABrokerThatIsNotWritable(t *testing.T) {
	const topic = "drained"
	dir := t.TempDir()
	t.Run("fill", func(t *testing.T) {
		startUringmq(t, dir).goScenario("fill", func(a *app) {
			a.createTopic(topic)
			_, err := a.conn.Send(a.Context(), client.Queue{Topic: topic}, nil, []byte("poison"))
			must(a, err)
		}).run(t)
	})
	s := startUringmq(t, dir, "--permission", "4")
	var both sync.WaitGroup
	defer both.Wait()
	both.Go(func() {
		t.Run("go", s.goScenario("draining", func(a *app) {
			if _, err := a.producer().SendSync(a.Context(), a.message("late")); err == nil {
				a.Error("a send was accepted")
			}
			fail := func(*primitive.MessageExt) consumer.ConsumeResult { return consumer.ConsumeRetryLater }
			attempts := a.inbox(topic, everything, fail, consumer.WithMaxReconsumeTimes(1)).expect("poison", "poison")
			if pause := attempts[1].at.Sub(attempts[0].at); pause+time.Millisecond < 3*time.Second {
				a.Errorf("the retry came after only %v", pause)
			}
			a.expectDeadLetter("poison")
		}).run)
	})
	t.Run("java5", func(t *testing.T) {
		scenarios := s.javaScenarios(t, java5, "java", "draining")
		scenarios[slices.IndexFunc(scenarios, func(s scenario) bool { return strings.HasPrefix(s.name, "Draining.") })].run(t)
	})
}
