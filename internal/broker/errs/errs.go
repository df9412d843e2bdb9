// Package errs has the broker's typed errors. Each has a Kind, and each front end has one table from kinds to its own codes.
package errs

import (
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

// A Kind is a class of errors to which a client reacts in one way.
type Kind uint8

// The kinds, in four runs: a bad request, a thing that is not there, a limit, and a write that cannot be made safe.
const (
	Internal Kind = iota
	Invalid
	InvalidMessage
	MessageTooLarge
	BadFilter
	SQLDisabled
	// NoSubscription and StaleSubscription ask the consumer for a heartbeat.
	NoSubscription
	StaleSubscription
	OutOfRange
	// StaleHandle says that a message is no longer leased under the handle: it has been, or will be, given out again.
	StaleHandle
	// Forbidden is about the settings of a broker, topic or group, and Unauthorized about a user's rights.
	Forbidden
	Unauthorized

	TopicNotFound
	GroupNotFound
	OffsetNotFound
	MessageNotFound
	TransactionNotFound
	// Unreachable says that another client, which the request is for, has not received it.
	Unreachable

	TooManyTopics
	TooManyGroups
	TooManyOffsets
	TooManyPending
	TooManyWaiters
	TooManyLeases
	ColdReadLimit
	NoMemory
	NoMemoryForTopic
	NoMemoryForGroup
	NoMemoryForTransaction

	DiskSlow
	DiskFull
	DiskFailed
	Stopping
	IsSlave
	NotEnoughReplicas
	// NoSlave and SlaveSlow say that the message is stored, but on the master alone.
	NoSlave
	SlaveSlow

	// Kinds is the number of kinds.
	Kinds
)

// causes are the labels under which /metrics counts errors. A kind without one is an ordinary response, and is not counted.
var causes = [Kinds]string{
	Invalid: "invalid", InvalidMessage: "invalid", BadFilter: "invalid", MessageTooLarge: "message_size",
	Forbidden: "permission", Unauthorized: "acl", TopicNotFound: "no_topic",
	TooManyTopics: "topics", TooManyGroups: "groups", TooManyPending: "held_messages", TooManyWaiters: "parked_pulls", TooManyLeases: "leases", ColdReadLimit: "cold_reads",
	NoMemory: "memory", NoMemoryForTopic: "memory", NoMemoryForGroup: "memory", NoMemoryForTransaction: "memory",
	DiskSlow: "disk_slow", DiskFull: "disk_full", DiskFailed: "disk_failed", Stopping: "stopping",
	IsSlave: "slave", NotEnoughReplicas: "replicas", NoSlave: "replicas", SlaveSlow: "replicas",
}

// Cause is the label under which /metrics counts the kind, or "".
func (k Kind) Cause() string { return causes[k] }

// IsStored reports whether the message was stored despite the error.
func (k Kind) IsStored() bool { return k == NoSlave || k == SlaveSlow }

// Errorf returns an error of the kind.
func (k Kind) Errorf(format string, args ...any) error {
	return &Error{k, fmt.Errorf(format, args...)}
}

// Wrap gives err the kind, and keeps its text. It returns nil for nil.
func (k Kind) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &Error{k, err}
}

// An Error has a kind, and a text for the client.
type Error struct {
	Kind Kind
	error
}

func (e *Error) Unwrap() error { return e.error }

// ErrIsSlave is the response of a slave to any write.
var ErrIsSlave = IsSlave.Errorf("this broker takes no writes: it is a slave, or a master that waits for its slaves to call (its log names them)")

// KindOf returns the kind of err, which is not nil.
func KindOf(err error) Kind { return From(err).Kind }

// From returns err as an *Error. It gives the errors of the storage layer their kinds, so that front ends need not know them.
func From(err error) *Error {
	if typed, ok := errors.AsType[*Error](err); ok {
		return typed
	}
	kind := Internal
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		kind, err = DiskSlow, errors.New("the disk is not keeping up, and the write buffer stayed full; the request was not stored")
	case errors.Is(err, store.ErrFollowing):
		return From(ErrIsSlave)
	case errors.Is(err, record.ErrTooLarge):
		kind = MessageTooLarge
	case errors.Is(err, store.ErrInvalid):
		kind = Invalid
	case errors.Is(err, store.ErrNotFound):
		kind = TopicNotFound
	case errors.Is(err, store.ErrFull), errors.Is(err, store.ErrFailed) && disk.IsFull(err):
		kind = DiskFull
	case errors.Is(err, store.ErrFailed):
		kind = DiskFailed
	case errors.Is(err, store.ErrColdLimit):
		kind, err = ColdReadLimit, fmt.Errorf("%w, which --cold-read-rate sets: try again later", err)
	case errors.Is(err, store.ErrTooManyPending):
		kind = TooManyPending
	case errors.Is(err, store.ErrClosed):
		kind = Stopping
	}
	return &Error{kind, err}
}
