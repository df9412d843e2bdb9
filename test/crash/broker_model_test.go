package crash

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// The broker's background work decides the order of its log, so this model is no prefix of a history, as the store's
// is. It says of each message whether it may be in its topic and whether it must, and of each setting which values it may have.

// A brokerModel is what the broker has been asked to do, and which of that it has promised.
type brokerModel struct {
	serial int
	// deliveries are in the order in which they were asked for.
	deliveries []*delivery
	byKey      map[deliveryKey]*delivery
	// seen has those that a consumer has read, in that order.
	seen []*delivery
	// sends are the requests that a producer could repeat.
	sends          []sendAttempt
	transactions   []*transaction
	topics, groups registers[string]
	offsets        registers[groupQueue]
	// redirected has the queues in which a reset is acknowledged, and the group's consumer has yet to follow it.
	redirected map[groupQueue]bool
}

func newBrokerModel() *brokerModel {
	return &brokerModel{
		byKey: map[deliveryKey]*delivery{}, topics: registers[string]{}, groups: registers[string]{},
		offsets: registers[groupQueue]{}, redirected: map[groupQueue]bool{},
	}
}

func (m *brokerModel) nextSerial() string {
	m.serial++
	return strconv.Itoa(m.serial)
}

// A deliveryKey names a message in a topic. Its id is the start of its body, and its unique key.
type deliveryKey struct {
	topic, id string
	retries   int32
}

func idOf(r record.Record) string {
	id, _, _ := bytes.Cut(r.Body(), []byte(" "))
	return string(id)
}

// A delivery is one message entering one topic, which it may do at most once.
type delivery struct {
	deliveryKey
	body string
	// incarnation tells the brief topic from earlier ones with its name.
	incarnation string
	// An allowed delivery may happen from notBefore on, and a promised one must have by dueBy. Both are in Unix milliseconds.
	allowed, promised bool
	notBefore, dueBy  int64
	// position is set once a producer or a consumer has heard it, and logOffset once a consumer has.
	position  string
	logOffset int64
	// recallHandle is set for a timer that is acknowledged.
	recallHandle string
	// batch is the delivery that a crash must treat alike, if any.
	batch *delivery
}

func (m *brokerModel) expect(d *delivery) *delivery {
	m.deliveries, m.byKey[d.deliveryKey] = append(m.deliveries, d), d
	return d
}

type transaction struct {
	*delivery
	// handle is 0 until the producer has heard it.
	handle int64
	// outcome is that of the producer's own work. One that hesitates does not know it until the broker has given up.
	outcome   int64
	hesitates bool
	// prepared says that the half message is promised. Decided says that a verdict was sent, and confirmed that one was acknowledged.
	prepared, decided, confirmed bool
	// givenUpAt is the log offset of its message among those that were given up, or 0.
	givenUpAt int64
}

func (m *brokerModel) transactionOf(half record.Record) *transaction {
	if i := slices.IndexFunc(m.transactions, func(tx *transaction) bool { return tx.id == idOf(half) }); i >= 0 {
		return m.transactions[i]
	}
	return nil
}

type groupQueue struct {
	group, topic string
	queue        int64
}

func (at groupQueue) request() *broker.GroupQueue {
	return &broker.GroupQueue{Group: at.group, Topic: []byte(at.topic), QueueID: at.queue}
}

// A register is a value that writes replace. After a crash it has the last acknowledged value, or a later one. "" is none.
type register struct {
	values       []string
	acknowledged int
}

type registers[K comparable] map[K]*register

func (all registers[K]) at(key K) *register {
	if all[key] == nil {
		all[key] = &register{values: []string{""}}
	}
	return all[key]
}

func (r *register) latest() string { return r.values[len(r.values)-1] }

func (r *register) write(value string) (acknowledge func()) {
	r.values = append(r.values, value)
	index := len(r.values) - 1
	return func() { r.acknowledged = max(r.acknowledged, index) }
}

// recovered checks a register's value. The broker answers with the error of kind absent if there is none.
func (w *brokerWorld) recovered(what string, r *register, value string, err error, absent errs.Kind) {
	w.t.Helper()
	if err != nil && errs.KindOf(err) == absent {
		value, err = "", nil
	}
	w.succeeded(err)
	if possible := r.values[r.acknowledged:]; !slices.Contains(possible, value) {
		w.fail("%s is %q, but must be one of %q", what, value, possible)
	}
	*r = register{values: []string{value}}
}

// checkRecovery runs on a healthy device.
func (w *brokerWorld) checkRecovery() {
	now := time.Now().UnixMilli()
	time.Sleep(100 * time.Millisecond) // The timers that came due meanwhile are delivered now.
	w.checkSettings()
	// In this order, a transaction that the broker gives up in between is seen in one or the other.
	undecided := w.listUndecided()
	w.readGivenUp()
	present := map[*delivery]bool{}
	for _, topic := range allTopics() {
		maps.Copy(present, w.readTopic(topic, now))
	}
	for _, d := range w.model.deliveries {
		if d.batch != nil && present[d] != present[d.batch] {
			w.fail("only a part of the batch of %v has survived", d.deliveryKey)
		}
		if d.allowed && !d.promised && d.dueBy == 0 && d.incarnation == w.incarnation(d.topic) {
			w.counts["unacknowledged messages lost"]++
			d.allowed = false // It must not come back after another crash.
		}
	}
	for _, tx := range w.model.transactions {
		isRolledBack := tx.decided && tx.outcome == record.FlagRolledBack
		switch {
		case undecided[tx] && (tx.confirmed || present[tx.delivery]):
			w.fail("the transaction %s was decided, and is undecided again", tx.id)
		case tx.prepared && !undecided[tx] && tx.givenUpAt == 0 && !present[tx.delivery] && !isRolledBack:
			w.fail("the transaction %s is lost", tx.id)
		}
	}
}

func (w *brokerWorld) checkSettings() {
	for _, name := range append([]string{briefTopic}, lastingTopics...) {
		config, err := w.broker.Topics.Config(auth.Root, name)
		w.recovered("topic "+name, w.model.topics.at(name), config.Attributes["serial"], err, errs.TopicNotFound)
	}
	listed, err := w.broker.Groups.List(auth.Root)
	for _, name := range append([]string{briefGroup}, lastingGroups...) {
		var serial string
		if config := listed[name]; config != nil {
			serial = config.Attributes["serial"]
		}
		w.recovered("group "+name, w.model.groups.at(name), serial, err, errs.GroupNotFound)
	}
	for _, at := range allGroupQueues() {
		offset, err := w.broker.Groups.Committed(auth.Root, at.request())
		w.recovered(fmt.Sprint("the offset of ", at), w.model.offsets.at(at), strconv.FormatInt(offset, 10), err, errs.OffsetNotFound)
	}
}

func (w *brokerWorld) listUndecided() map[*transaction]bool {
	undecided := map[*transaction]bool{}
	for from := int64(0); ; {
		page, err := w.broker.Transactions.List(w.ctx, auth.Root, from)
		w.succeeded(err)
		halves, err := record.ParseAll(page)
		if !w.succeeded(err) || len(halves) == 0 {
			return undecided
		}
		for _, half := range halves {
			tx := w.model.transactionOf(half)
			if tx == nil || undecided[tx] {
				w.fail("the half message %s was never sent, or is there twice", idOf(half))
			}
			undecided[tx], tx.prepared, tx.handle, from = true, true, half.LogOffset(), half.LogOffset()+1
		}
	}
}

func (w *brokerWorld) readGivenUp() {
	w.readQueue(topics.Undecided, 0, func(r record.Record) {
		tx := w.model.transactionOf(r)
		if tx.givenUpAt == 0 {
			w.counts["transactions given up"]++
		}
		tx.prepared, tx.hesitates, tx.handle, tx.givenUpAt = true, false, r.Settles(), r.LogOffset()
	})
}

// readTopic checks a topic's messages against the model. The timers that were due by the given time must be among them.
func (w *brokerWorld) readTopic(topic string, now int64) map[*delivery]bool {
	present, incarnation := map[*delivery]bool{}, w.incarnation(topic)
	for id := range int64(queuesOf(topic)) {
		w.readQueue(topic, id, func(r record.Record) {
			key, position := deliveryKey{topic, idOf(r), r.Reconsumed()}, positionOf(int(id), r.QueueOffset())
			d := w.model.byKey[key]
			switch {
			case d == nil || !d.allowed || d.incarnation != incarnation:
				w.fail("%v is visible, but was rolled back, recalled, undecided, lost before or deleted", key)
			case present[d]:
				w.fail("%v was delivered twice", key)
			case r.StoreTime() < d.notBefore:
				w.fail("%v was delivered %d ms early", key, d.notBefore-r.StoreTime())
			case string(r.Body()) != d.body:
				w.fail("%v has another body", key)
			case d.position != "" && d.position != position:
				w.fail("%v has moved from %s to %s", key, d.position, position)
			case d.logOffset == 0 && topic != briefTopic:
				w.model.seen = append(w.model.seen, d)
			}
			// What a consumer has seen is as good as acknowledged.
			present[d], d.promised, d.dueBy, d.position, d.logOffset = true, true, 0, position, r.LogOffset()
		})
	}
	for _, d := range w.model.deliveries {
		if d.topic == topic && d.incarnation == incarnation && d.promised && d.dueBy <= now && !present[d] && !w.process.Dead() {
			w.fail("%v was acknowledged, and is lost", d.deliveryKey)
		}
	}
	return present
}

func positionOf(queueID int, offset int64) string { return fmt.Sprint(queueID, "/", offset) }

// incarnation is "" for a topic that is never deleted.
func (w *brokerWorld) incarnation(topic string) string {
	if topic != briefTopic {
		return ""
	}
	return w.model.topics.at(topic).latest()
}

// queueEnd is 0 for a topic that does not exist, and after a crash.
func (w *brokerWorld) queueEnd(topic string, id int64) (end int64) {
	q, err := w.broker.Topics.Queue(auth.Root, []byte(topic), id)
	if err == nil {
		_, end, err = q.Bounds(w.ctx)
	}
	if err != nil && errs.KindOf(err) == errs.TopicNotFound || !w.succeeded(err) {
		return 0
	}
	return end
}

func (w *brokerWorld) readQueue(topic string, id int64, use func(record.Record)) {
	var out store.Records
	defer out.Release()
	for from, end := int64(0), w.queueEnd(topic, id); from < end; from = out.Next {
		status, ok := w.fetch(groupQueue{"uringmq", topic, id}, from, &out)
		if !ok {
			return
		}
		if status != broker.Found {
			w.fail("a fetch from %d of %s/%d, which ends at %d, has the status %d", from, topic, id, end, status)
		}
		for _, r := range out.List {
			use(r)
		}
	}
}

// fetch is that of a consumer that has consumed all before from.
func (w *brokerWorld) fetch(at groupQueue, from int64, out *store.Records) (_ broker.FetchStatus, ok bool) {
	request := broker.FetchRequest{GroupQueue: *at.request(), From: from, Consumed: from, Limits: store.ReadLimits{Count: 32}, HasFilter: true}
	var fetch broker.Fetch
	if !w.succeeded(w.session.Consumer.Fetch(w.ctx, auth.Root, &request, &fetch)) {
		return 0, false
	}
	out.Release()
	status, err := fetch.Read(w.ctx, out)
	return status, w.succeeded(err)
}
