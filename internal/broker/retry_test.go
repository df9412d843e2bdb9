package broker_test

import (
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
)

func (c *client) tryRetry(group string, logOffset, level, maxRetries int64) error {
	return c.f.broker.Messages.Retry(c.begin(), c.user, broker.RetryRequest{Group: group, LogOffset: logOffset, Level: level, MaxRetries: maxRetries}, readBuffers)
}

// deadLetter sends a message straight to a group's dead-letter queue.
func (c *client) deadLetter(group string, logOffset int64) {
	c.f.t.Helper()
	must(c.f.t, c.tryRetry(group, logOffset, -1, -1))
}

func offsetID(logOffset int64) string {
	return string(record.AppendOffsetID(nil, storeHost, logOffset))
}

func TestAFailedMessageIsRetriedAndThenADeadLetter(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		original := f.send(queue, "poison", "UNIQ_KEY=k TRAN_MSG=false")
		failed := f.read(queue)[0]
		for attempt, delay := range []time.Duration{10 * time.Second, 30 * time.Second, 0} {
			due := time.Now().Add(delay).UnixMilli()
			must(t, f.tryRetry("g", failed.LogOffset(), 0, 2))
			if delay > 0 {
				failed = f.await(retryQueue, attempt+1)[attempt]
			} else {
				failed = f.read(deadLetters)[0]
			}
			if p := failed.Properties(); failed.StoreTime() != due || int(failed.Reconsumed()) != attempt+1 ||
				string(p.Get("RETRY_TOPIC")) != "t" || string(p.Get("ORIGIN_MESSAGE_ID")) != offsetID(original.logOffset) || string(p.Get("UNIQ_KEY")) != "k" {
				t.Errorf("attempt %d gave %q", attempt, failed)
			}
		}

		// Consumers also send retries themselves.
		resend := func(body, text string, attempts int32) {
			r := message(retryQueue, body, text)
			r.Messages[0].Reconsumed, r.MaxRetries = attempts, 2
			f.submit(r)
		}
		resend("again", "TRAN_MSG=true", 2)
		resend("spent", "DELAY=1", 3)
		f.locks("g", "c", true)
		resend("orderly", "", 2)
		f.send(retryQueue, "redriven", "")
		f.holds(retryQueue, "poison poison again redriven")
		f.holds(deadLetters, "poison spent orderly")
	})
}

func TestAGroupsOwnSettingsLimitItsRetries(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g","retryMaxTimes":1}`)
		f.putGroup(`{"groupName":"h","retryQueueNums":0}`)
		failed := f.send(queue, "m", "").logOffset
		must(t, f.tryRetry("g", failed, 0, -1))
		f.holds(deadLetters, "")
		must(t, f.tryRetry("g", f.await(retryQueue, 1)[0].LogOffset(), 0, -1))
		f.holds(deadLetters, "m")
		must(t, f.tryRetry("h", failed, 0, -1))
		f.holds(queueOf("%DLQ%h"), "m")
	})
}

func TestARetryMayNameAQueueOfTheRouteForNewTopics(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.putGroup(`{"groupName":"g"}`)
		for _, body := range []string{"a", "b"} {
			f.send(broker.QueueName{Topic: retryQueue.Topic, ID: 3}, body, "")
		}
		f.holds(retryQueue, "a b")
	})
}

func TestABrokerThatIsNotWritableTakesOnlyWhatDrainsIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		failed, half := f.send(queue, "failed", ""), f.send(queue, "half", inGroupP)
		f.config.Permission = topics.PermRead
		f.restart()
		for _, r := range []broker.SendRequest{
			message(queue, "plain", ""), message(queue, "delayed", "DELAY=1"), message(queue, "half", inGroupP), batch(queue, entry("batched", "")),
		} {
			f.rejects(errorOf(f.trySend(r)), errs.Forbidden, `topic "t" takes no message there: see its --permission`)
		}
		f.rejects(errorOf(f.trySend(message(queueOf("new"), "b", ""))), errs.Forbidden, `"new"`)
		f.rejects(errorOf(f.broker.Topics.Config(f.user, "new")), errs.TopicNotFound, "new")

		for _, level := range []int64{17, 1, -1} {
			must(t, f.tryRetry("g", failed.logOffset, level, -1))
		}
		f.send(retryQueue, "resent", "DELAY=18")
		f.await(retryQueue, 1)
		f.holds(retryQueue, "failed")
		f.holds(deadLetters, "failed")
		f.end(verdict(half, record.FlagCommitted))
		f.commit("g", 2)
		time.Sleep(2*time.Hour + time.Second)
		f.holds(retryQueue, "failed failed resent")
	})
}
