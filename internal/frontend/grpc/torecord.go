package grpc

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/topics"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// The limits of RocketMQ's proxy.
const (
	maxUserProperties = 128
	// maxPropertyBytes counts the application's properties, the tag, the keys and the group.
	maxPropertyBytes = 16 << 10
	maxGroupLength   = 63
	maxRecoveryTime  = time.Hour
)

// maxFieldLength bounds a message's id, its host and its trace context.
const maxFieldLength = 1024

var allTypes = []api.MessageType{api.MessageType_NORMAL, api.MessageType_FIFO, api.MessageType_DELAY, api.MessageType_TRANSACTION}

// acceptedTypes returns the one type that a topic's attribute names, or else all. The caller must not change them.
func acceptedTypes(config topics.Config) []api.MessageType {
	if named := api.MessageType_value[strings.ToUpper(strings.TrimSpace(config.Attributes["message.type"]))]; named != 0 {
		return []api.MessageType{api.MessageType(named)}
	}
	return allTypes
}

// messageGroup also takes the group from the properties, where a consumer that sends a message on has found it.
func messageGroup(m *api.Message) string {
	return cmp.Or(m.GetSystemProperties().GetMessageGroup(), m.GetUserProperties()[propertyMessageGroup])
}

// typeOf goes by the message's fields, which must bear out the type that it declares.
func typeOf(m *api.Message) (api.MessageType, error) {
	declared, isDelayed, hasGroup := m.GetSystemProperties().GetMessageType(), m.GetSystemProperties().GetDeliveryTimestamp() != nil, messageGroup(m) != ""
	conflict := api.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE
	switch {
	case declared < 0 || declared > api.MessageType_TRANSACTION:
		return 0, api.Code_UNSUPPORTED.Errorf("messages of type %v are not supported", declared)
	case declared == api.MessageType_TRANSACTION && isDelayed:
		return 0, conflict.Errorf("a transaction's message cannot be delayed")
	case declared == api.MessageType_DELAY && !isDelayed:
		return 0, conflict.Errorf("a message of type DELAY needs a time of delivery")
	case declared == api.MessageType_FIFO && !hasGroup:
		return 0, conflict.Errorf("a message of type FIFO needs a message group")
	}
	return classify(declared == api.MessageType_TRANSACTION, isDelayed, hasGroup), nil
}

func classify(isTransaction, isDelayed, hasGroup bool) api.MessageType {
	switch {
	case isTransaction:
		return api.MessageType_TRANSACTION
	case isDelayed:
		return api.MessageType_DELAY
	case hasGroup:
		return api.MessageType_FIFO
	}
	return api.MessageType_NORMAL
}

// toRecord checks a message, and gives it the form in which RocketMQ's proxy would store it.
func (r *call) toRecord(to *record.Message, m *api.Message) (err error) {
	system := m.GetSystemProperties()
	if len(m.Body) == 0 {
		return api.Code_MESSAGE_BODY_EMPTY.Errorf("the body is empty")
	}
	*to = record.Message{Body: m.Body, BornHost: r.client.address, StoreHost: r.storeHost}
	if born := system.GetBornTimestamp(); born.IsValid() {
		to.BornTime = born.AsTime().UnixMilli()
	}
	p, err := appendLabels(make(record.Properties, 0, 256), m)
	if err != nil {
		return err
	}
	if p, err = appendOrigin(p, system); err != nil {
		return err
	}
	if due := system.GetDeliveryTimestamp(); due != nil {
		if !due.IsValid() || time.Until(due.AsTime()) > r.settings.TimerMaxDelay {
			return api.Code_ILLEGAL_DELIVERY_TIME.Errorf("the time of delivery is more than the limit of %v ahead (--timer-max-delay), or is no time at all", r.settings.TimerMaxDelay)
		}
		// It is rounded up, so that nothing is early.
		p = record.AppendProperty(p, record.PropertyDeliverTime, strconv.FormatInt(due.AsTime().Add(time.Millisecond-1).UnixMilli(), 10))
	}
	if system.GetMessageType() == api.MessageType_TRANSACTION {
		to.SysFlag = record.FlagPrepared
		p = record.AppendProperty(record.AppendProperty(p, record.PropertyTransaction, "true"), record.PropertyProducerGroup, m.GetTopic().GetName())
		switch recovery := system.GetOrphanedTransactionRecoveryDuration().AsDuration(); {
		case recovery < 0 || recovery > maxRecoveryTime:
			return api.Code_BAD_REQUEST.Errorf("the transaction's recovery duration is %v: it must be from 0 to %v", recovery, maxRecoveryTime)
		case recovery > 0:
			p = record.AppendProperty(p, record.PropertyImmunity, strconv.FormatInt(int64((recovery+time.Second-1)/time.Second), 10))
		}
	}
	to.Properties = p
	return nil
}

// appendLabels appends what the application has given the message: its properties, tag, keys and group.
func appendLabels(p record.Properties, m *api.Message) (record.Properties, error) {
	system, size := m.GetSystemProperties(), 0
	if len(m.GetUserProperties()) > maxUserProperties {
		return nil, api.Code_MESSAGE_PROPERTIES_TOO_LARGE.Errorf("the message has %d properties, more than the limit of %d", len(m.GetUserProperties()), maxUserProperties)
	}
	for name, value := range m.GetUserProperties() {
		switch {
		case isSystemProperty(name):
			return nil, api.Code_ILLEGAL_MESSAGE_PROPERTY_KEY.Errorf("the property name %.64s is reserved", name)
		case name == "" || hasControls(name) || hasControls(value):
			return nil, api.Code_ILLEGAL_MESSAGE_PROPERTY_KEY.Errorf("the property %.64q has no name, or has control characters", name)
		case name != propertyMessageGroup:
			p, size = record.AppendProperty(p, name, value), size+len(name)+len(value)
		}
	}
	tag, group := system.GetTag(), messageGroup(m)
	if tag != "" && (isBlank(tag) || hasControls(tag) || strings.Contains(tag, "|")) {
		return nil, api.Code_ILLEGAL_MESSAGE_TAG.Errorf("the tag %.64q is blank, or has a | or control characters", tag)
	}
	for _, key := range system.GetKeys() {
		if isBlank(key) || hasControls(key) {
			return nil, api.Code_ILLEGAL_MESSAGE_KEY.Errorf("the key %.64q is blank, or has control characters", key)
		}
		size += len(key) + 1
	}
	if group != "" && (isBlank(group) || hasControls(group) || len(group) > maxGroupLength) {
		return nil, api.Code_ILLEGAL_MESSAGE_GROUP.Errorf("the message group %.64q is blank, has control characters, or has more than %d bytes", group, maxGroupLength)
	}
	if size += len(tag) + len(group); size > maxPropertyBytes {
		return nil, api.Code_MESSAGE_PROPERTIES_TOO_LARGE.Errorf("the properties, the tag, the keys and the group have %d bytes, more than the limit of %d", size, maxPropertyBytes)
	}
	if group != "" {
		p = record.AppendProperty(p, propertyMessageGroup, group)
	}
	return record.AppendLabels(p, tag, system.GetKeys()), nil
}

// appendOrigin appends what the client's library has given the message.
func appendOrigin(p record.Properties, system *api.SystemProperties) (record.Properties, error) {
	id := system.GetMessageId()
	if id == "" || len(id) > maxFieldLength || hasControls(id) || strings.Contains(id, " ") {
		return nil, api.Code_ILLEGAL_MESSAGE_ID.Errorf("the message id must have 1 to %d bytes, and no spaces or control characters", maxFieldLength)
	}
	p = record.AppendProperty(p, record.PropertyUniqueKey, id)
	for _, field := range [...][2]string{{propertyBornHost, system.GetBornHost()}, {propertyTraceContext, system.GetTraceContext()}} {
		if name, value := field[0], field[1]; len(value) > maxFieldLength || hasControls(value) {
			return nil, api.Code_BAD_REQUEST.Errorf("the message's host and its trace context may each have %d bytes, and no control characters", maxFieldLength)
		} else if value != "" {
			p = record.AppendProperty(p, name, value)
		}
	}
	return p, nil
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

func hasControls(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7F })
}
