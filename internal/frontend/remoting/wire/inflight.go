package wire

import (
	"context"
	"sync"
)

// InFlight matches the responses on one connection to the requests that wait for them. The zero value is ready to use.
type InFlight struct {
	mu         sync.Mutex
	lastOpaque int32
	waiting    map[int32]chan *Command
	// err is set once no more responses can come.
	err error
}

// NextOpaque returns the id for a request that gets no response.
func (f *InFlight) NextOpaque() int32 {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastOpaque++
	return f.lastOpaque
}

// RoundTrip has send write a request with the given id, and waits for the response.
func (f *InFlight) RoundTrip(ctx context.Context, send func(opaque int32) error) (*Command, error) {
	opaque, done := f.NextOpaque(), make(chan *Command, 1)
	if err := f.add(opaque, done); err != nil {
		return nil, err
	}
	defer f.remove(opaque)
	if err := send(opaque); err != nil {
		return nil, err
	}
	select {
	case response, ok := <-done:
		if !ok {
			return nil, f.err
		}
		return response, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *InFlight) add(opaque int32, done chan *Command) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return f.err
	}
	if f.waiting == nil {
		f.waiting = map[int32]chan *Command{}
	}
	f.waiting[opaque] = done
	return nil
}

func (f *InFlight) remove(opaque int32) chan *Command {
	f.mu.Lock()
	defer f.mu.Unlock()
	done := f.waiting[opaque]
	delete(f.waiting, opaque)
	return done
}

// Deliver hands a copy of a response to its request, if that is still waiting.
func (f *InFlight) Deliver(response *Command) {
	if done := f.remove(response.Opaque); done != nil {
		done <- response.Clone()
	}
}

// Close fails the waiting requests, and all later ones, with err. The connection's reader calls it once, at its end.
func (f *InFlight) Close(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
	for _, done := range f.waiting {
		close(done)
	}
	f.waiting = nil
}
