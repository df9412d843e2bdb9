package remoting

import (
	"bytes"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// The client makes a message's handle from a pop's response, and sends it back as extraInfo:
//
//	<start offset> <popTime> <invisibleTime> <reviveQid> <topic mark> <broker> <queue> <offset>
//
// It takes the mark from the topic in the record, and by the mark puts a prefix before the topic that it names in an ack.

// The topic marks.
const (
	plainMark = "0"
	// retryMark is for a group's ordinary retry topic, which a consumer may pop from like any other.
	retryMark = "1"
	// popRetryMark is for the topic whose messages come with those of the topic that was asked for.
	popRetryMark = "2"
)

const (
	// orderedReviveQueue is the reviveQid by which a client knows an ordered pop.
	orderedReviveQueue = 999
	// propertyPopHandle in a record would take the place of the handle that the client makes.
	propertyPopHandle = "POP_CK"
	// maxBatchAcks bounds the messages that one request acknowledges.
	maxBatchAcks = 16 << 10
)

func markOf(topic []byte) string {
	switch {
	case !bytes.HasPrefix(topic, []byte(record.RetryPrefix)):
		return plainMark
	case bytes.IndexByte(topic, '+') < 0:
		return retryMark
	}
	return popRetryMark
}

// response returns the views of the whole frame. It has no orderCountInfo, since the records have their counts.
func (p *runningPop) response(code int) [][]byte {
	records := make([]record.Record, len(p.out.List))
	for i, d := range p.out.List {
		r := d.Record
		r.SetReconsumed(d.Attempt - 1)
		if r.Properties().Get(propertyPopHandle) != nil { // An imported record may have one.
			r = r.Rewrite(r.Topic(), len(r.Topic()) > record.MaxShortTopic, r.Properties().Without(propertyPopHandle))
		}
		records[i] = r
	}
	adapt(records, p.session.results.decoder.Load())
	w, reviveQueue := wire.Begin(nil, p.header.Response(code), ""), int64(0)
	if p.request.Ordered {
		reviveQueue = orderedReviveQueue
	}
	w.Int("popTime", p.out.LeasedAt)
	w.Int("invisibleTime", p.request.Invisible.Milliseconds())
	w.Int("reviveQid", reviveQueue)
	w.Int("restNum", p.out.Backlog)
	if len(records) > 0 {
		starts, offsets := listOffsets(records)
		w.Plain("startOffsetInfo", starts)
		w.Plain("msgOffsetInfo", offsets)
	}
	views, size := make([][]byte, 1, 1+len(records)), 0
	for _, r := range records {
		views, size = append(views, r), size+len(r)
	}
	views[0] = w.End(size)
	return views
}

// listOffsets gives, once for each queue, its lowest offset among the records, and all of them in the records' order.
func listOffsets(records []record.Record) (starts, offsets []byte) {
	type source struct {
		mark    string
		queueID int32
	}
	var sources []source
	bySource := map[source][]int64{}
	for _, r := range records {
		from := source{markOf(r.Topic()), r.QueueID()}
		if bySource[from] == nil {
			sources = append(sources, from)
		}
		bySource[from] = append(bySource[from], r.QueueOffset())
	}
	for _, from := range sources {
		name := ";" + from.mark + " " + strconv.Itoa(int(from.queueID)) + " "
		starts, offsets = strconv.AppendInt(append(starts, name...), slices.Min(bySource[from]), 10), append(offsets, name...)
		for _, offset := range bySource[from] {
			offsets = append(strconv.AppendInt(offsets, offset, 10), ',')
		}
		offsets = offsets[:len(offsets)-1]
	}
	return starts[1:], offsets[1:]
}

// A lease is what an ack, or a change of the invisible time, is about.
type lease struct {
	at          broker.GroupTopic
	handle      broker.Handle
	reviveQueue int64
}

func decodeLease(args *wire.Args) (l lease, err error) {
	l.at = broker.GroupTopic{Group: args.Text("consumerGroup"), Topic: args.Text("topic")}
	l.handle = broker.Handle{QueueID: int(args.Int("queueId", 32)), Offset: args.Int("offset", 64)}
	text := args.Text("extraInfo")
	words := strings.SplitN(text, " ", 6)
	if args.Err != nil {
		return l, args.Err
	} else if len(words) < 6 {
		return l, errs.Invalid.Errorf("extraInfo is %.64q, which is not a message's handle", text)
	}
	l.handle.LeasedAt = args.Parse("popTime in extraInfo", []byte(words[1]), 64)
	l.reviveQueue = args.Parse("reviveQid in extraInfo", []byte(words[3]), 32)
	switch words[4] {
	case retryMark:
		l.at.Topic = strings.TrimPrefix(l.at.Topic, record.RetryPrefix+l.at.Group+"_")
	case popRetryMark:
		l.at.Topic, l.handle.Retry = strings.TrimPrefix(l.at.Topic, record.RetryPrefix+l.at.Group+"+"), true
	}
	return l, args.Err
}

func ackMessage(s *session, r request) error {
	args := r.args()
	l, err := decodeLease(&args)
	if err != nil {
		return err
	}
	receipt, err := s.core.Consumer.Ack(&s.deadline, r.user, l.at, l.handle)
	if err == nil {
		s.respondOnceStored(r, receipt)
	}
	return err
}

// changeInvisibleTime responds with the old popTime, so that the client's new handle names the same lease.
func changeInvisibleTime(s *session, r request) error {
	args := r.args()
	invisible := millis(args.Int("invisibleTime", 64))
	l, err := decodeLease(&args)
	if err != nil {
		return err
	}
	deadline, receipt, err := s.core.Consumer.ChangeInvisible(&s.deadline, r.user, l.at, l.handle, invisible)
	if err != nil || r.IsOneWay() {
		return err
	}
	s.postpone(r, receipt, s.deadline.due(), func(frames []byte) []byte {
		w := wire.Begin(frames, r.Response(wire.Success), "")
		w.Int("popTime", l.handle.LeasedAt)
		w.Int("invisibleTime", deadline-l.handle.LeasedAt)
		w.Int("reviveQid", l.reviveQueue)
		return w.End(0)
	})
	return nil
}

// A batchAck names messages that one pop took from one queue.
type batchAck struct {
	Group    string `json:"c"`
	Topic    string `json:"t"`
	Mark     string `json:"r"`
	QueueID  int32  `json:"q"`
	Start    int64  `json:"so"`
	LeasedAt int64  `json:"pt"`
	// Offsets has a bit for each one from Start on, the lowest first.
	Offsets []byte `json:"b"`
}

// ackBatch goes on after a handle that is stale, and then responds with that error.
func ackBatch(s *session, r request) error {
	var body struct {
		Acks []batchAck `json:"acks"`
	}
	if err := decodeBody(r, &body); err != nil {
		return err
	}
	count := 0
	for _, a := range body.Acks {
		for _, b := range a.Offsets {
			count += bits.OnesCount8(b)
		}
	}
	if count < 1 || count > maxBatchAcks {
		return errs.Invalid.Errorf("the request acknowledges %d messages: it must be 1 to %d", count, maxBatchAcks)
	}
	var last broker.Receipt
	var stale error
	for _, a := range body.Acks {
		for offset := range a.offsets {
			handle := broker.Handle{Retry: a.Mark == popRetryMark, QueueID: int(a.QueueID), Offset: offset, LeasedAt: a.LeasedAt}
			switch receipt, err := s.core.Consumer.Ack(&s.deadline, r.user, broker.GroupTopic{Group: a.Group, Topic: a.Topic}, handle); {
			case err != nil && errs.KindOf(err) != errs.StaleHandle:
				return err
			case err != nil:
				stale = err
			case last.Before(receipt):
				last = receipt
			}
		}
	}
	if stale == nil {
		s.respondOnceStored(r, last)
	}
	return stale
}

func (a *batchAck) offsets(yield func(int64) bool) {
	for i, b := range a.Offsets {
		for ; b != 0; b &= b - 1 {
			if !yield(a.Start + int64(8*i+bits.TrailingZeros8(b))) {
				return
			}
		}
	}
}
