package wire

import "bytes"

const (
	// maxValues bounds the values in a JSON body. Decoded, two bytes of a list can take a hundred.
	maxValues = 1 << 18
	// maxRegisteredValues is the bound for a registration. A full frame of real topics has fewer.
	maxRegisteredValues = 1 << 20
	// valueSize is about what a decoded value takes.
	valueSize = 128
)

// CarriesMessage reports whether a request's body is a message, which is not decoded.
func (c *Command) CarriesMessage() bool {
	switch c.Code {
	case SendMessage, SendMessageV2, SendBatch, SendReply, SendReplyV2:
		return true
	}
	return false
}

// DecodedSize estimates the memory that decoding a request's JSON body takes. It rejects a body with too many values.
func (c *Command) DecodedSize() (int, error) {
	limit := maxValues
	if c.Code == RegisterBroker {
		limit = maxRegisteredValues
	}
	values := bytes.Count(c.Body, []byte{','}) + 1
	if values > limit {
		return 0, Errorf(BadParameter, "the request's body has %d values, more than the limit of %d", values, limit)
	}
	return len(c.Body) + values*valueSize, nil
}

// FieldsSize returns the bytes of the fields' names and values.
func (c *Command) FieldsSize() (size int) {
	for i := range c.Fields {
		size += len(c.Fields[i].Name) + len(c.Fields[i].Value)
	}
	return size
}
