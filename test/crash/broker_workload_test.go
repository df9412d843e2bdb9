package crash

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/broker/transactions"
	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// The workload deletes the brief topic and the brief group now and then, and only changes the lasting ones.
const (
	briefTopic, briefGroup = "brief", "brief"
	producerGroup          = "p"
)

var (
	lastingTopics = []string{"a", "b"}
	lastingGroups = []string{"g", "h"}
	// retryDelays are those of the default levels, for each retry before the dead-letter queue.
	retryDelays = []time.Duration{10 * time.Second, 30 * time.Second}
)

func allTopics() []string {
	all := append([]string{briefTopic}, lastingTopics...)
	for _, group := range lastingGroups {
		all = append(all, record.RetryPrefix+group, record.DeadLetterPrefix+group)
	}
	return all
}

func queuesOf(topic string) int {
	if record.IsGroupTopic([]byte(topic)) {
		return 1
	}
	return 2
}

func allGroupQueues() (all []groupQueue) {
	for _, group := range lastingGroups {
		all = append(all, groupQueue{group, lastingTopics[0], 0}, groupQueue{group, lastingTopics[1], 1})
	}
	return all
}

// work runs random operations. A life ends in the middle of a call to the device, or right after an operation.
func (w *brokerWorld) work() {
	w.device.SetFaults(simdisk.Faults{Latency: latency, Transient: oneOf(w, 0, 0.05), Stall: oneOf(w, 0, 0.05), StallTime: 100 * time.Millisecond})
	w.process.KillAfter(1+w.IntN(oneOf(w, 30, 100, 1000)), func(simdisk.Call) {})
	operations := []func(){
		w.sendPlain, w.sendPlain, w.sendBatch, w.sendTimer, w.sendDuplicate, w.prepare, w.prepare, w.decide, w.respondToChecks, w.resume,
		w.read, w.retry, w.retry, w.commitOffset, w.commitOffset, w.reset, w.changeTopic, w.changeGroup, w.awaitSome, w.awaitAll, w.awaitAll, w.sleep, w.sleep,
	}
	if w.config.DedupWindow == 0 { // A duplicate of a recalled timer is a new one.
		operations = append(operations, w.recall)
	}
	if len(w.popGroups) > 0 {
		operations = append(operations, w.popOperations()...)
	}
	for steps := 1 + w.IntN(120); steps > 0 && !w.process.Dead(); steps-- {
		w.client.requests.Add(1)
		oneOf(w, operations...)()
	}
}

func (w *brokerWorld) sleep() {
	time.Sleep(time.Duration(w.Int64N(int64(oneOf(w, time.Millisecond, time.Second, 5*time.Second, 15*time.Second)))))
}

// submitted leaves a write in flight. Acknowledged runs if the workload later waits for it with success.
func (w *brokerWorld) submitted(receipt broker.Receipt, err error, acknowledged func()) {
	w.t.Helper()
	if w.succeeded(err) {
		w.inFlight = append(w.inFlight, brokerWrite{receipt, acknowledged})
	}
}

func (w *brokerWorld) awaitSome() { w.await(w.IntN(len(w.inFlight) + 1)) }
func (w *brokerWorld) awaitAll()  { w.await(len(w.inFlight)) }

func (w *brokerWorld) await(count int) {
	for _, write := range w.inFlight[:count] {
		if w.succeeded(w.broker.Await(w.ctx, write.receipt)) {
			write.acknowledged()
		}
	}
	w.inFlight = w.inFlight[count:]
}

func (w *brokerWorld) read() {
	w.readGivenUp()
	w.readTopic(oneOf(w, allTopics()...), 0)
}

// A sendAttempt is a request as its producer keeps it.
type sendAttempt struct {
	deliveries []*delivery
	delay      time.Duration
}

// someTopic is the brief one only while that exists.
func (w *brokerWorld) someTopic() string {
	if w.oneIn(4) && w.incarnation(briefTopic) != "" {
		return briefTopic
	}
	return oneOf(w, lastingTopics...)
}

func (w *brokerWorld) newDelivery(topic string) *delivery {
	id := w.model.nextSerial()
	body := id + " " + strings.Repeat("x", w.IntN(oneOf(w, 50, 3000)))
	return w.model.expect(&delivery{deliveryKey: deliveryKey{topic: topic, id: id}, body: body, incarnation: w.incarnation(topic)})
}

// submit sends the deliveries in one request, each with the given pairs of name and value as properties.
func (w *brokerWorld) submit(deliveries []*delivery, pairs ...string) (broker.Sent, error) {
	request := broker.SendRequest{Topic: []byte(deliveries[0].topic), QueueID: w.Int64N(2), MaxRetries: -1}
	for _, d := range deliveries {
		m := record.Message{Body: []byte(d.body), BornHost: brokerClientAddress, Properties: record.AppendProperty(nil, record.PropertyUniqueKey, d.id)}
		m.Properties = record.AppendProperty(m.Properties, record.PropertyTag, tagOf(d.id))
		for pair := range slices.Chunk(pairs, 2) {
			m.Properties = record.AppendProperty(m.Properties, pair[0], pair[1])
		}
		request.Messages = append(request.Messages, m)
		if len(deliveries) > 1 {
			request.BatchSize += len(d.body)
		}
	}
	defer w.session.Producer.Flush()
	return w.session.Producer.Send(w.ctx, auth.Root, &request)
}

func (w *brokerWorld) sendPlain() {
	w.sendNew(sendAttempt{deliveries: []*delivery{w.newDelivery(w.someTopic())}})
}

func (w *brokerWorld) sendBatch() {
	w.counts["batches"]++
	batch := []*delivery{w.newDelivery(w.someTopic())}
	for range 1 + w.IntN(4) {
		d := w.newDelivery(batch[0].topic)
		d.batch, batch = batch[0], append(batch, d)
	}
	w.sendNew(sendAttempt{deliveries: batch})
}

func (w *brokerWorld) sendTimer() {
	w.counts["timers"]++
	d, delay := w.newDelivery(w.someTopic()), time.Duration(1+w.IntN(oneOf(w, 5, 1000, 30_000)))*time.Millisecond
	d.notBefore = time.Now().Add(delay).UnixMilli()
	w.sendNew(sendAttempt{[]*delivery{d}, delay})
}

func (w *brokerWorld) sendNew(attempt sendAttempt) {
	if attempt.deliveries[0].topic != briefTopic {
		w.model.sends = append(w.model.sends, attempt)
	}
	w.send(attempt)
}

// sendDuplicate repeats a recent request, whether or not that was acknowledged or has survived.
func (w *brokerWorld) sendDuplicate() {
	if sends := w.model.sends; w.config.DedupWindow > 0 && len(sends) > 0 {
		w.counts["duplicates"]++
		w.send(oneOf(w, sends[max(len(sends)-10, 0):]...))
	}
}

func (w *brokerWorld) send(attempt sendAttempt) {
	var pairs []string
	if attempt.delay > 0 {
		pairs = []string{record.PropertyDelayMillis, strconv.FormatInt(attempt.delay.Milliseconds(), 10)}
	}
	sent, err := w.submit(attempt.deliveries, pairs...)
	for _, d := range attempt.deliveries {
		d.allowed = true
		if attempt.delay > 0 && !d.promised {
			d.dueBy = time.Now().Add(attempt.delay).UnixMilli() + 1
		}
	}
	w.submitted(sent.Receipt, err, func() {
		for i, d := range attempt.deliveries {
			d.promised = true
			if attempt.delay > 0 {
				d.recallHandle = sent.RecallHandle
				continue
			}
			position := positionOf(sent.QueueID, sent.QueueOffset+int64(i))
			if d.position != "" && d.position != position {
				w.fail("%v is at %s, and was acknowledged at %s", d.deliveryKey, d.position, position)
			}
			d.position = position
		}
	})
}

// recall takes back one of the latest timers that were acknowledged, whether or not it is still pending.
func (w *brokerWorld) recall() {
	timers := slices.DeleteFunc(slices.Clone(w.model.deliveries), func(d *delivery) bool { return d.recallHandle == "" || d.topic == briefTopic })
	if len(timers) == 0 {
		return
	}
	d := oneOf(w, timers[max(len(timers)-2, 0):]...)
	_, receipt, err := w.broker.Messages.Recall(w.ctx, auth.Root, d.topic, d.recallHandle)
	switch isLate := err != nil && errs.KindOf(err) == errs.MessageNotFound; {
	case isLate && (time.Now().UnixMilli() < d.notBefore || !d.allowed):
		w.fail("the recall of %v, which is not due or is recalled already, fails: %v", d.deliveryKey, err)
	case isLate:
		w.counts["recalls that came too late"]++
	case err == nil && d.logOffset != 0:
		w.fail("%v was recalled after its delivery", d.deliveryKey)
	default:
		w.counts["timers recalled"]++
		d.promised = d.logOffset != 0
		w.submitted(receipt, err, func() { d.allowed = false })
	}
}

func (w *brokerWorld) prepare() {
	tx := &transaction{
		delivery: w.newDelivery(oneOf(w, lastingTopics...)), outcome: oneOf[int64](w, record.FlagCommitted, record.FlagRolledBack), hesitates: w.oneIn(3),
	}
	w.model.transactions = append(w.model.transactions, tx)
	sent, err := w.submit([]*delivery{tx.delivery}, record.PropertyTransaction, "true", record.PropertyProducerGroup, producerGroup)
	if w.succeeded(err) {
		handle := sent.IDs[0].LogOffset
		w.submitted(sent.Receipt, nil, func() { tx.prepared, tx.handle = true, handle })
	}
}

// someTransaction returns a recent one that fits, or nil.
func (w *brokerWorld) someTransaction(fits func(*transaction) bool) *transaction {
	fitting := slices.DeleteFunc(slices.Clone(w.model.transactions), func(tx *transaction) bool { return !fits(tx) })
	if len(fitting) == 0 {
		return nil
	}
	return oneOf(w, fitting[max(len(fitting)-8, 0):]...)
}

// decide also repeats verdicts, and tries to commit what was rolled back.
func (w *brokerWorld) decide() {
	switch tx := w.someTransaction(func(tx *transaction) bool { return tx.prepared && !tx.hesitates }); {
	case tx == nil:
	case tx.confirmed:
		w.end(tx, record.FlagCommitted)
	default:
		w.conclude(tx)
	}
}

func (w *brokerWorld) respondToChecks() {
	for len(w.client.checks) > 0 && !w.process.Dead() {
		half := <-w.client.checks
		tx := w.model.transactionOf(half)
		tx.handle = half.LogOffset()
		w.counts["checks"]++
		if tx.hesitates {
			w.end(tx, 0)
		} else {
			w.conclude(tx)
		}
	}
}

// end reports false if the broker has crashed, or knows no such undecided transaction.
func (w *brokerWorld) end(tx *transaction, outcome int64) (broker.Receipt, bool) {
	receipt, err := w.broker.Transactions.End(w.ctx, auth.Root, transactions.Verdict{Handle: tx.handle, Outcome: outcome, Group: producerGroup, MessageID: tx.id})
	return receipt, (err == nil || errs.KindOf(err) != errs.TransactionNotFound) && w.succeeded(err)
}

// conclude sends the producer's true verdict.
func (w *brokerWorld) conclude(tx *transaction) {
	isFirst, isCommit := !tx.decided, tx.outcome == record.FlagCommitted
	tx.decided, tx.allowed = true, isCommit
	receipt, ok := w.end(tx, tx.outcome)
	if !ok {
		if isFirst && tx.prepared && !w.process.Dead() {
			w.fail("the transaction %s was acknowledged, and its first verdict does not find it", tx.id)
		}
		return
	}
	w.counts[map[bool]string{true: "commits", false: "rollbacks"}[isCommit]]++
	if tx.givenUpAt != 0 {
		w.counts["verdicts after giving up"]++
	}
	w.submitted(receipt, nil, func() { tx.confirmed, tx.promised = true, isCommit })
}

func (w *brokerWorld) decideAll() {
	for _, tx := range w.model.transactions {
		if tx.prepared && !tx.confirmed {
			w.conclude(tx)
			tx.promised = tx.outcome == record.FlagCommitted // This commit or an earlier one has counted.
		}
	}
	w.awaitAll()
}

func (w *brokerWorld) resume() {
	tx := w.someTransaction(func(tx *transaction) bool { return tx.givenUpAt != 0 })
	if tx == nil {
		return
	}
	switch decided, err := w.broker.Transactions.Resume(w.ctx, auth.Root, tx.givenUpAt, ""); {
	case !w.succeeded(err):
	case decided && !tx.decided || !decided && tx.confirmed:
		w.fail("the transaction %s is resumed as decided: %v", tx.id, decided)
	case !decided:
		w.counts["transactions resumed"]++
	}
}

// retry fails a message that a consumer has read lately, at most once for each group.
func (w *brokerWorld) retry() {
	group, recent := oneOf(w, lastingGroups...), 20
	if w.oneIn(2) { // Failing the retries themselves leads to the dead-letter queue.
		w.readTopic(record.RetryPrefix+group, 0)
		recent = 2
	}
	seen := w.model.seen
	if len(seen) == 0 {
		return
	}
	failed := oneOf(w, seen[max(len(seen)-recent, 0):]...)
	if owner, isRetry := strings.CutPrefix(failed.topic, record.RetryPrefix); isRetry {
		group = owner
	}
	again, kind := &delivery{deliveryKey: deliveryKey{record.DeadLetterPrefix + group, failed.id, failed.retries + 1}, body: failed.body, allowed: true}, "dead letters"
	request := broker.RetryRequest{Group: group, LogOffset: failed.logOffset, Level: oneOf[int64](w, 0, 0, 0, 0, -1), MaxRetries: int64(len(retryDelays))}
	var delay time.Duration
	if int(failed.retries) < len(retryDelays) && request.Level == 0 {
		again.topic, delay, kind = record.RetryPrefix+group, retryDelays[failed.retries], "retries"
	}
	if w.model.byKey[again.deliveryKey] != nil || strings.HasPrefix(failed.topic, record.DeadLetterPrefix) {
		return
	}
	w.model.expect(again).notBefore = time.Now().Add(delay).UnixMilli()
	again.promised = w.succeeded(w.broker.Messages.Retry(w.ctx, auth.Root, request, func(use func(*store.Records) error) error {
		var records store.Records
		defer records.Release()
		return use(&records)
	}))
	if delay > 0 {
		again.dueBy = time.Now().Add(delay).UnixMilli() + 1
	}
	w.counts[kind]++
}

// someOffset returns a group, a queue, and an offset that the queue has or ends at.
func (w *brokerWorld) someOffset() (groupQueue, int64) {
	at := oneOf(w, allGroupQueues()...)
	return at, w.Int64N(w.queueEnd(at.topic, at.queue) + 1)
}

func (w *brokerWorld) commitOffset() {
	at, offset := w.someOffset()
	acknowledge := func() {}
	switch {
	case w.model.redirected[at] && !w.oneIn(3): // The consumer has not heard of the reset, so its commit must not count.
		w.counts["stale offsets after a reset"]++
	case !w.followReset(at):
		return
	default:
		w.counts["offsets committed"]++
		acknowledge = w.model.offsets.at(at).write(strconv.FormatInt(offset, 10))
	}
	receipt, err := w.session.Consumer.Commit(w.ctx, auth.Root, at.request(), offset)
	w.submitted(receipt, err, acknowledge)
}

// followReset fetches from the group's offset, which ends a redirect if there is one.
func (w *brokerWorld) followReset(at groupQueue) bool {
	delete(w.model.redirected, at)
	from, err := strconv.ParseInt(w.model.offsets.at(at).latest(), 10, 64)
	if err != nil {
		return true // The group has no offset yet.
	}
	var out store.Records
	defer out.Release()
	status, ok := w.fetch(at, from, &out)
	if ok && status != broker.Found && status != broker.NothingNew {
		w.fail("the consumer of %v is at its offset %d, and is sent to %d", at, from, out.Next)
	}
	return ok
}

func (w *brokerWorld) reset() {
	at, offset := w.someOffset()
	acknowledge := w.model.offsets.at(at).write(strconv.FormatInt(offset, 10))
	_, err := w.broker.Groups.Reset(w.ctx, auth.Root, &broker.ResetRequest{Group: at.group, Topic: at.topic, QueueID: at.queue, Offset: offset})
	if w.succeeded(err) {
		w.counts["resets"]++
		w.model.redirected[at] = true
		acknowledge()
	}
}

func (w *brokerWorld) changeTopic() {
	switch {
	case w.incarnation(briefTopic) == "":
		w.putTopic(briefTopic)
	case w.oneIn(2):
		w.putTopic(oneOf(w, lastingTopics...))
	default:
		w.counts["topics deleted"]++
		acknowledge := w.model.topics.at(briefTopic).write("")
		if w.succeeded(w.broker.Topics.Delete(w.ctx, auth.Root, briefTopic)) {
			acknowledge()
		}
	}
}

func (w *brokerWorld) putTopic(name string) {
	change, serial := broker.TopicChange{Name: name, Config: topics.Plain(queuesOf(name))}, w.model.nextSerial()
	change.Attributes = map[string]string{"serial": serial}
	acknowledge := w.model.topics.at(name).write(serial)
	if w.succeeded(w.broker.Topics.Put(w.ctx, auth.Root, &change)) {
		acknowledge()
	}
}

func (w *brokerWorld) changeGroup() {
	if !w.oneIn(3) {
		w.putGroup(oneOf(w, briefGroup, oneOf(w, lastingGroups...)))
		return
	}
	w.counts["groups deleted"]++
	receipt, err := w.broker.Groups.Delete(w.ctx, auth.Root, briefGroup, w.oneIn(2))
	w.submitted(receipt, err, w.model.groups.at(briefGroup).write(""))
}

func (w *brokerWorld) putGroup(name string) {
	serial := w.model.nextSerial()
	config, err := groups.ParseConfig(fmt.Appendf(nil, `{"groupName":%q,"attributes":{"serial":%q}}`, name, serial))
	w.succeeded(err)
	receipt, err := w.broker.Groups.Put(w.ctx, auth.Root, config)
	w.submitted(receipt, err, w.model.groups.at(name).write(serial))
}
