package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/tools/dump"
)

func newRetryFixture(t *testing.T, options store.Options) *fixture {
	f := newFixture(t, options)
	var err error
	f.config.DelayLevels, err = timers.ParseLevels("1ms")
	must(t, err)
	f.config.StoreTimeout = time.Minute // The largest bodies can take seconds to compress under the race detector.
	f.restart()
	return f
}

// pullAs returns the first record of a topic as it goes to one of Apache's clients.
func (f *fixture) pullAs(language string, version int, topic string) record.Record {
	f.t.Helper()
	frame := client.Queue{Topic: topic}.PullRequest(0, 1, "*", 0).Encode(nil)
	frame = bytes.Replace(frame, []byte(`"language":"GO","version":479`), fmt.Appendf(nil, `"language":%q,"version":%d`, language, version), 1)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	binary.BigEndian.PutUint32(frame[4:], uint32(len(frame)-8))
	socket := f.socket()
	_, err := socket.Write(frame)
	must(f.t, err)
	var answer wire.Command
	must(f.t, wire.NewReader(socket).Read(&answer))
	r, _, err := record.Parse(answer.Body)
	must(f.t, err)
	return r
}

// failEveryWay makes retries and dead letters of a message, by both requests, and returns two of each.
func (f *fixture) failEveryWay(group string, r record.Record) []record.Record {
	f.t.Helper()
	retry, dead := client.Queue{Topic: "%RETRY%" + group}, client.Queue{Topic: "%DLQ%" + group}
	back := request(wire.SendMessageBack, "", "group", group, "maxReconsumeTimes", "1")
	f.do(with(back, "offset", fmt.Sprint(r.LogOffset())))
	f.do(with(back, "offset", fmt.Sprint(f.await(retry, 1)[0].LogOffset())))
	added := fmt.Sprintf("MIN_OFFSET=0 MAX_OFFSET=1 CONSUME_START_TIME=1700000000000 RETRY_TOPIC=%s ORIGIN_MESSAGE_ID=%032d DELAY=3", r.Topic(), 0)
	f.do(with(forward(r, retry, added), "j", "1", "l", "1"))
	f.do(with(forward(r, retry, added), "j", "2", "l", "1"))
	var copies []record.Record
	for i := range int64(2) {
		for _, q := range []client.Queue{retry, dead} {
			copies = append(copies, f.pull(q.PullRequest(i, 1, "*", 1<<35)).Records[0])
		}
	}
	for _, c := range copies {
		body, err := dump.Inflate(c, dump.DefaultInflateLimit)
		if err != nil || !bytes.Equal(body, r.Body()) || !bytes.Equal(c.Properties().Get("v"), r.Properties().Get("v")) ||
			!bytes.Equal(c.Properties().Get("RETRY_TOPIC"), r.Topic()) {
			f.t.Errorf("a copy in %s has %d bytes and %.80q (%v)", c.Topic(), len(body), c.Properties(), err)
		}
	}
	return copies
}

func TestAMessageWithFullPropertiesIsRetried(t *testing.T) {
	f := newRetryFixture(t, store.Options{})
	f.sendWith(queue, "roomy", "v="+strings.Repeat("v", 32_658))
	f.failEveryWay("g", f.await(queue, 1)[0])

	// The broker adds nothing to a batch's message, so all of this one's properties are the application's.
	topic, value := strings.Repeat("t", 127), strings.Repeat("v", record.MaxPropertiesSize-2)
	f.do(with(batchRequest(batchEntry(0, "", "v\x01"+value)), "b", topic))
	f.failEveryWay("h", f.await(client.Queue{Topic: topic}, 1)[0])
	for from, want := range map[string]string{"%RETRY%h": topic, "%DLQ%h": "%DLQ%h"} {
		if r := f.pullAs("JAVA", 479, from); string(r.Properties()) != "v\x01"+value || string(r.Topic()) != want {
			t.Errorf("Java gets %d bytes of properties in topic %s", len(r.Properties()), r.Topic())
		}
	}
}

func TestTheLargestMessageIsRetried(t *testing.T) {
	for name, options := range map[string]store.Options{
		"body":               {},
		"segment":            {SegmentSize: 64 << 10},
		"compressed segment": {SegmentSize: 64 << 10, Compression: "zstd"},
		"pending":            {SegmentSize: 1 << 20, RetentionSize: 4 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			f, body := newRetryFixture(t, options), make([]byte, record.DefaultMaxBodySize)
			_, _ = rand.Read(body) // it never fails
			if name == "pending" {
				body = body[:270<<10]
			} else if name != "body" {
				body = body[:sort.Search(32<<10, func(size int) bool {
					_, err := f.Send(t.Context(), client.Queue{Topic: "t", ID: 1}, nil, body[:size+1])
					return err != nil
				})]
			}
			f.sendWith(queue, string(body), "")
			f.config.MaxMessageSize = 1000
			f.restart()
			f.failEveryWay(strings.Repeat("g", 248), f.await(queue, 1)[0])
			f.restart()
		})
	}
}

func TestABodyThatComesBackInflatedIsRetried(t *testing.T) {
	f, retry, body := newRetryFixture(t, store.Options{}), client.Queue{Topic: "%RETRY%g"}, strings.Repeat("x", record.MaxBodySize+1)
	f.sendWith(retry, body, "RETRY_TOPIC=t DELAY=3")
	if got, err := dump.Inflate(f.await(retry, 1)[0], dump.DefaultInflateLimit); string(got) != body {
		t.Errorf("got %d bytes (%v)", len(got), err)
	}
}

func TestEveryClientCanDecodeTheRetriesOfALongGroup(t *testing.T) {
	f, group := newRetryFixture(t, store.Options{}), strings.Repeat("g", 200)
	f.sendWith(queue, "m", "")
	f.failEveryWay(group, f.await(queue, 1)[0])
	const narrow, wide = 0xDAA320A7, 0xDAA320AB
	retry, dead := "%RETRY%"+group, "%DLQ%"+group
	for _, c := range []struct {
		language    string
		version     int
		from, topic string
		magic       uint32
	}{
		{"GO", 317, retry, retry, narrow}, {"GO", 317, dead, dead, narrow},
		{"JAVA", 409, retry, "t", narrow}, {"JAVA", 409, dead, dead[:127], narrow},
		{"JAVA", 479, retry, retry, wide},
	} {
		if r := f.pullAs(c.language, c.version, c.from); binary.BigEndian.Uint32(r[4:]) != c.magic || string(r.Topic()) != c.topic || string(r.Body()) != "m" {
			t.Errorf("%s %d gets %q", c.language, c.version, r)
		}
	}
}
