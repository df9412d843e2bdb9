package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/engine"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

func newEngine(t *testing.T, spec Spec) Target {
	s, err := engine.Open(t.TempDir(), engine.Options{Flush: engine.FlushMemory, SegmentSize: 1 << 20, AllowVolatile: true})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	target, err := Engine(t.Context(), s, spec.Topics, spec.Queues/len(spec.Topics))
	must(t, err)
	return target
}

// A faultyTarget stands between the generator and a real target.
type faultyTarget struct {
	Target
	onAnswer func(*ack)
	onRead   func(see visit) visit
}

type meddlingLink struct {
	link
	onAnswer func(*ack)
}

func (m faultyTarget) link(ctx context.Context, all *messages, window int) (link, error) {
	l, err := m.Target.link(ctx, all, window)
	return meddlingLink{l, m.onAnswer}, err
}

func (l meddlingLink) poll() (ack, bool, error) {
	a, ok, err := l.link.poll()
	if ok {
		l.onAnswer(&a)
	}
	return a, ok, err
}

type meddlingReader struct {
	reader
	onRead func(visit) visit
}

func (m faultyTarget) reader(ctx context.Context) (reader, error) {
	r, err := m.Target.reader(ctx)
	return meddlingReader{r, m.onRead}, err
}

func (r meddlingReader) read(queue int, from int64, count int, see visit) (int64, bool, error) {
	return r.reader.read(queue, from, count, r.onRead(see))
}

func TestReadingBackFindsEveryKindOfLoss(t *testing.T) {
	spec := Spec{Topics: NameTopics("t", 2), Queues: 2, Bodies: RandomBodies(10, 1), Producers: 2, InFlight: 8, Batch: 2}
	target := newEngine(t, spec)
	g, err := New(t.Context(), spec, target)
	must(t, err)
	if sent, err := g.Send(t.Context(), target, Limits{Duration: time.Hour, Messages: 20}); err != nil || sent.Messages != 20 || sent.Bytes != 200 {
		t.Fatalf("%+v, %v", sent, err)
	}
	for name, c := range map[string]struct {
		// instead is what becomes of the message at offset 3 of each queue.
		instead func(see visit, key string, body []byte)
		lost    int64
	}{
		"nothing":       {func(see visit, key string, body []byte) { see(3, key, body) }, 0},
		"the message":   {func(visit, string, []byte) {}, 2},
		"its body":      {func(see visit, key string, body []byte) { see(3, key, body[1:]) }, 2},
		"its place":     {func(see visit, key string, body []byte) { see(30, key, body) }, 1},
		"it to another": {func(see visit, _ string, _ []byte) { see(3, g.uniqueKey(0, 0), spec.Bodies[0]) }, 2},
	} {
		lost, err := g.ReadBack(t.Context(), faultyTarget{Target: target, onRead: func(see visit) visit {
			return func(offset int64, key string, body []byte) {
				if offset == 3 {
					c.instead(see, key, body)
				} else {
					see(offset, key, body)
				}
			}
		}}, false, func(float64) {})
		if lost != c.lost || err != nil {
			t.Errorf("with %s lost: got %d, %v", name, lost, err)
		}
	}
}

func TestRefusalsAreCountedAndNeverMissed(t *testing.T) {
	spec := Spec{Topics: Topics{"t"}, Queues: 1, Bodies: RandomBodies(10, 1), Producers: 1, InFlight: 4, Batch: 1}
	target, busy := newEngine(t, spec), errors.New("busy")
	g, err := New(t.Context(), spec, target)
	must(t, err)
	sent, err := g.Send(t.Context(), faultyTarget{Target: target, onAnswer: func(a *ack) {
		if a.offset%2 == 0 {
			a.err = busy
		}
	}}, Limits{Duration: time.Hour, Messages: 10})
	must(t, err)
	lost, err := g.ReadBack(t.Context(), target, false, func(float64) {})
	if sent.Messages != 5 || sent.Errors != 5 || !errors.Is(sent.FirstError, busy) || lost != 0 || err != nil {
		t.Errorf("%+v, %d lost, %v", sent, lost, err)
	}
}

// An idleDropping target drops a reader that has sat through a response, as a broker drops an idle connection.
type idleDropping struct {
	faultyTarget
	responses *int
}

type droppableReader struct {
	reader
	dropped func() bool
}

func (i idleDropping) reader(ctx context.Context) (reader, error) {
	r, err := i.Target.reader(ctx)
	before := *i.responses
	return droppableReader{r, func() bool { return *i.responses > before }}, err
}

func (r droppableReader) end(queue int) (int64, error) {
	if r.dropped() {
		return 0, net.ErrClosed
	}
	return r.reader.end(queue)
}

func TestALoadMayOutlastTheBrokersIdleTimeout(t *testing.T) {
	spec := Spec{Topics: Topics{"t"}, Queues: 1, Bodies: RandomBodies(10, 1), Producers: 1, InFlight: 1, Batch: 1}
	target, responses := newEngine(t, spec), 0
	g, err := New(t.Context(), spec, target)
	must(t, err)
	counting := faultyTarget{Target: target, onAnswer: func(*ack) { responses++ }}
	if sent, err := g.Send(t.Context(), idleDropping{counting, &responses}, Limits{Duration: time.Hour, Messages: 3}); err != nil || sent.Messages != 3 {
		t.Errorf("%+v, %v", sent, err)
	}
}

// With one in flight, a closed loop would show this stall in one request of the 200.
func TestAFixedRateCountsAStallAgainstEverySendThatItHeldUp(t *testing.T) {
	const stall = 100 * time.Millisecond
	spec := Spec{Topics: Topics{"t"}, Queues: 1, Bodies: RandomBodies(10, 1), Producers: 1, InFlight: 1, Batch: 1}
	target := newEngine(t, spec)
	g, err := New(t.Context(), spec, target)
	must(t, err)
	sent, err := g.Send(t.Context(), faultyTarget{Target: target, onAnswer: func(a *ack) {
		if a.offset == 0 {
			time.Sleep(stall)
		}
	}}, Limits{Duration: time.Hour, Messages: 200, Rate: 2000})
	// They were due evenly over the stall, so half of them waited for at least half of it.
	if err != nil || sent.Messages != 200 || sent.Latency.P50 < 45 || sent.Latency.Max < 100 {
		t.Errorf("%+v, %v", sent, err)
	}
}

func TestSendsThatAStallLeftUnsentCountToo(t *testing.T) {
	m := NewMeter(time.Second)
	m.Add(100, 0, slices.Repeat([]time.Duration{time.Millisecond}, 100)...)
	m.miss(2500, 2, 3*time.Second, time.Second)
	if got := m.Stop(); got.Unsent != 5000 || got.Latency.P50 < 1900 || got.Latency.P50 > 2100 || m.whole.TotalCount() != 2600 {
		t.Errorf("%+v", got)
	}
}

func TestTheSeriesShowsEmptySecondsAndFoldsInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMeter(3 * time.Second)
		m.Add(10, 0, time.Millisecond)
		time.Sleep(3250 * time.Millisecond)
		m.Add(5, 0, 2*time.Second)
		got := m.Stop()
		if s := got.Series; len(s) != 3 || s[0].MessagesPerSec != 10 || s[1].MessagesPerSec != 0 || s[2].MessagesPerSec != 4 ||
			s[0].Max > 1.01 || s[2].P50 < 2000 || got.Messages != 15 {
			t.Errorf("%+v", got)
		}
	})
}

func TestMadeUpBodiesFollowTheSeed(t *testing.T) {
	for _, size := range []int{1, 200, 1024, 70_000} {
		for _, bodies := range []func(int, uint64) Bodies{RandomBodies, JSONBodies} {
			a, b, other := bodies(size, 1), bodies(size, 1), bodies(size, 2)
			if len(a[7]) != size || string(a[7]) != string(b[7]) || size > 1 && (string(a[7]) == string(other[7]) || string(a[7]) == string(a[8])) {
				t.Errorf("size %d: %q", size, a[7])
			}
		}
		if body := JSONBodies(size, 1)[3]; size >= 200 && !json.Valid(body) {
			t.Errorf("not JSON: %s", body)
		}
	}
}

func TestEachProducerGoesThroughAllTheTopics(t *testing.T) {
	spec := Spec{Topics: NameTopics("t", 3), Queues: 6, Producers: 2, InFlight: 2, Batch: 1}
	var visited []string
	for p, nth := newProducer(&Generator{messages: newMessages(spec)}, 1), int64(0); nth < 7; nth++ {
		topic, id := spec.Topics.locate(p.queueOf(nth))
		visited = append(visited, fmt.Sprint(topic, "/", id))
	}
	if got := strings.Join(visited, " "); got != "t-0/1 t-1/1 t-2/1 t-0/0 t-1/0 t-2/0 t-0/1" {
		t.Error(got)
	}
}

// Rates and costs are divided by these counts.
func TestARunThatIsOverAtOnceStillSendsAndPulls(t *testing.T) {
	spec := Spec{Topics: Topics{"t"}, Queues: 1, Bodies: RandomBodies(10, 1), Producers: 1, InFlight: 1, Batch: 1}
	target, stop := newEngine(t, spec), make(chan struct{})
	g, err := New(t.Context(), spec, target)
	must(t, err)
	close(stop)
	sent, err := g.Send(t.Context(), target, Limits{Duration: time.Minute, Messages: 100, Rate: 1000, Stop: stop})
	must(t, err)
	backlog, err := g.Backlog(t.Context(), target)
	must(t, err)
	read, err := backlog.Pull(t.Context(), target, 1, time.Nanosecond, false)
	if sent.Messages != 1 || read.Messages != 1 || err != nil {
		t.Errorf("it sent %d messages and read %d: %v", sent.Messages, read.Messages, err)
	}
}
