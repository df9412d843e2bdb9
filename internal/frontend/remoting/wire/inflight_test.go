package wire

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestResponsesFindTheirRequests(t *testing.T) {
	var f InFlight
	respond := func(opaque int32, code int) { f.Deliver(&Command{Header: Header{Code: code, Opaque: opaque}}) }

	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	var abandoned int32
	_, err := f.RoundTrip(canceled, func(opaque int32) error {
		abandoned = opaque
		return nil
	})
	if !errors.Is(err, context.Canceled) || len(f.waiting) > 0 {
		t.Errorf("an abandoned request got %v, and %d are waiting", err, len(f.waiting))
	}

	response, err := f.RoundTrip(t.Context(), func(opaque int32) error {
		respond(abandoned, 1)
		respond(opaque, 2)
		respond(opaque, 3)
		f.Close(io.EOF)
		return nil
	})
	if err != nil || response.Code != 2 {
		t.Errorf("a response that came before the close gave %+v, %v", response, err)
	}
	if _, err := f.RoundTrip(t.Context(), nil); !errors.Is(err, io.EOF) {
		t.Errorf("a request after the close got %v", err)
	}
}

func TestACloseEndsTheWait(t *testing.T) {
	var f InFlight
	_, err := f.RoundTrip(t.Context(), func(int32) error {
		f.Close(io.EOF)
		return nil
	})
	if !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}
