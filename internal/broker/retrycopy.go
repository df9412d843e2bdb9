package broker

import (
	"bytes"
	"math"

	"github.com/klauspost/compress/zlib"

	"github.com/uringmq/uringmq/internal/storage/record"
)

// firstRetryLevel is the delay level of a first retry: 10 s by default. Each further one takes the next.
const firstRetryLevel = 3

// isOwnRetry reports whether a message is one of the group's own retries or dead letters. What any other
// says of earlier retries is about another group, or about a message that an application sent on.
func isOwnRetry(failed record.Record, group string) bool {
	topic := string(failed.Topic())
	owner, _, _ := record.SplitRetryTopic(topic)
	return owner == group || topic == record.DeadLetterPrefix+group
}

// copyForRetry returns the message as it is delivered to the group once more. It shares the record's body.
func copyForRetry(failed record.Record, group string) record.Message {
	d := failed.Message()
	d.DropSpent()
	if !isOwnRetry(failed, group) {
		d.Properties = d.Properties.Without(record.PropertyRetryTopic, record.PropertyOriginID)
		if record.IsGroupTopic(failed.Topic()) {
			d.Reconsumed = 0
		}
	}
	d.Reconsumed = min(max(d.Reconsumed, 0), math.MaxInt32-1) + 1
	if len(d.Properties.Get(record.PropertyRetryTopic)) == 0 {
		d.Properties = record.AppendProperty(d.Properties, record.PropertyRetryTopic, failed.Topic())
	}
	if len(d.Properties.Get(record.PropertyOriginID)) == 0 {
		d.Properties = record.AppendProperty(d.Properties, record.PropertyOriginID, record.AppendOffsetID(nil, failed.StoreHost(), failed.LogOffset()))
	}
	d.AsCopy()
	return d
}

// compressCopy makes a copy smaller in a way that every client undoes, and reports whether it could.
// It is for one that is too large: the Go client sends a body back inflated, and segments may have become smaller.
func compressCopy(d *record.Message) bool {
	if d.SysFlag&record.FlagCompressed != 0 {
		return false
	}
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, err := w.Write(d.Body)
	if err != nil || w.Close() != nil || packed.Len() >= len(d.Body) {
		return false
	}
	d.Body, d.SysFlag = packed.Bytes(), d.SysFlag&^record.FlagCodec|record.FlagCompressed
	return true
}

// retryLevel returns the delay level of a Copy, or 0 if the message is a
// dead letter. Asked is the consumer's wish: a level, 0 for the next, or less for none.
func retryLevel(again *record.Message, asked, maxRetries int64) int64 {
	switch retried := int64(again.Reconsumed) - 1; {
	case asked < 0 || retried >= maxRetries:
		return 0
	case asked == 0:
		return firstRetryLevel + retried
	default:
		return asked
	}
}

// isDeadLetter judges a retry that a consumer sent as a plain message, with its count
// already raised. An orderly one retries by itself, and sends only what it has given up on.
func isDeadLetter(retry *record.Message, maxRetries int64, orderly bool) bool {
	return int64(retry.Reconsumed) > maxRetries || orderly && int64(retry.Reconsumed) >= maxRetries
}
