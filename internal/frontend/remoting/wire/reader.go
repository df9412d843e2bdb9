package wire

import "io"

// A Reader is a Framer that takes its bytes from a stream.
type Reader struct {
	Framer
	source io.Reader
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader) *Reader { return &Reader{NewFramer(), source} }

// Fill waits for more bytes. It is called once Next has found no frame.
func (r *Reader) Fill() error {
	n, err := r.source.Read(r.Space(r.IdealSize()))
	if n == 0 {
		return err
	}
	r.Advance(n)
	return nil
}

// Read waits for the next frame.
func (r *Reader) Read(c *Command) error {
	for {
		if ok, err := r.Next(c); ok || err != nil {
			return err
		}
		if err := r.Fill(); err != nil {
			return err
		}
	}
}
