package server

import (
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/uringmq/uringmq/internal/frontend/budget"
)

const (
	// minPooledSize is the least for which grpc-go gives a buffer back to its pool.
	minPooledSize = 2 << 10
	// maxFields bounds the fields of one request at all depths. Two bytes on the wire can decode to a large struct.
	maxFields = 256 << 10
	// fieldCost is a generous mean of what a field takes once it is decoded, without its text.
	fieldCost = 128
)

// buffers has a size for each power of two up to 8 MiB, so that none is more than twice what was reserved for it.
var buffers, _ = mem.NewBinaryTieredBufferPool(11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23) // the sizes are valid

func withBufferPool() grpc.ServerOption { return experimental.BufferPool(buffers) }

// An incoming is a request to be decoded.
type incoming struct {
	call    *Call
	message proto.Message
	// err is kept from grpc-go, which would end the call with a status of its own.
	err error
}

// An outgoing is an encoded response. It stands in as the pool of its buffer, to learn when that has been written.
type outgoing struct {
	transfer
	data [1]mem.Buffer
}

func (*outgoing) Get(size int) *[]byte { return buffers.Get(size) }

func (o *outgoing) Put(buffer *[]byte) {
	buffers.Put(buffer)
	o.call.Conn.endTransfer(&o.transfer)
}

// codec takes only what a Call passes to its stream.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) { return v.(*outgoing).data[:], nil }

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	in, whole := v.(*incoming), data.MaterializeToBuffer(buffers)
	defer whole.Free()
	in.err = in.decode(whole.ReadOnlyData())
	return nil
}

func (in *incoming) decode(encoded []byte) (err error) {
	if len(encoded) > budget.SmallMessage {
		fields := countFields(encoded, in.message.ProtoReflect().Descriptor())
		if fields > maxFields {
			return fmt.Errorf("%w: it has %d fields, more than the limit of %d", ErrTooLarge, fields, maxFields)
		}
		if fields*fieldCost > budget.SmallMessage {
			if in.call.decoded, err = in.call.Conn.Memory.ReserveDecoding(fields * fieldCost); err != nil {
				return err
			}
		}
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded, in.message); err != nil {
		return fmt.Errorf("%w: %w", ErrUndecodable, err)
	}
	return nil
}

// countFields stops where the bytes are malformed, as the decoder will. No message of the API contains its own kind, so the depth is bounded.
func countFields(encoded []byte, message protoreflect.MessageDescriptor) (count int) {
	for len(encoded) > 0 {
		number, wireType, size := protowire.ConsumeField(encoded)
		if size < 0 {
			break
		}
		count++
		if field := message.Fields().ByNumber(number); field != nil && wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			value, _ := protowire.ConsumeBytes(encoded[tagSize:])
			switch {
			case field.Message() != nil:
				count += countFields(value, field.Message())
			case field.Kind() == protoreflect.EnumKind: // They are packed, and may each have one byte.
				count += len(value)
			}
		}
		encoded = encoded[size:]
	}
	return count
}
