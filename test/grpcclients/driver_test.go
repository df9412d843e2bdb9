//go:build system && !race

package grpcclients

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/test/harness"
)

type language string

const (
	java   language = "java"
	python language = "python"
	node   language = "node"
)

// A request is a line of JSON to a driver, which runs all requests concurrently. A driver keeps the
// clients, transactions and messages that it makes, and names each with a number, its ref.
type request struct {
	Call   int    `json:"call"`
	Verb   string `json:"verb"`
	Target int    `json:"target"` // the ref of what the verb acts on
	options
	Message message `json:"message,omitzero"`
	Seconds int     `json:"seconds"` // a simple consumer's wait, or an invisible time
	Count   int     `json:"count"`
	Handle  string  `json:"handle"`
	Verdict verdict `json:"verdict"`
}

// options are those of a new client.
type options struct {
	Endpoints string `json:"endpoints"`
	TLS       bool   `json:"tls"`
	User      string `json:"user,omitempty"`
	Secret    string `json:"secret"`
	Timeout   int    `json:"timeout"` // seconds
	Topic     string `json:"topic"`
	Group     string `json:"group"`
	Filter    string `json:"filter"`
	SQL       bool   `json:"sql"`
}

// A response is a line from a driver. One with Asks comes from the listener or the transaction
// checker of the client that Call started, which then waits for the verb "answer".
type response struct {
	Call, Ref         int
	Error, ID, Handle string
	Messages          []message
	Asks              *message
}

type message struct {
	Ref        int               `json:"ref"`
	ID         string            `json:"id"`
	Topic      string            `json:"topic"`
	Body       []byte            `json:"body"`
	Tag        string            `json:"tag,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Group      string            `json:"group,omitempty"`
	Due        int64             `json:"due,omitempty"` // Unix milliseconds
	Attempt    int               `json:"attempt"`
	arrived    time.Time
}

type verdict string

const (
	success  verdict = "SUCCESS"
	failure  verdict = "FAILURE"
	commit   verdict = "COMMIT"
	rollback verdict = "ROLLBACK"
	unknown  verdict = "UNKNOWN"
)

// A callback is a push consumer's listener, or a producer's transaction checker.
type callback func(message) verdict

// A driver is the process in which all clients of one language run.
type driver struct {
	language language
	// ended is done, with the cause, once the process's output has ended.
	ended context.Context

	writing sync.Mutex
	input   *json.Encoder

	mu    sync.Mutex
	calls []call // by number
}

type call struct {
	done     chan response
	callback callback
}

func startDriver(t *testing.T, l language, command *exec.Cmd) *driver {
	input, err := command.StdinPipe()
	must(t, err)
	output, err := command.StdoutPipe()
	must(t, err)
	command.Stderr = t.Output()
	harness.StartUntilCleanup(t, command)
	ended, end := context.WithCancelCause(context.Background())
	d := &driver{language: l, ended: ended, input: json.NewEncoder(input)}
	go func() { end(fmt.Errorf("the %s driver has ended: %w", l, d.read(json.NewDecoder(output)))) }()
	return d
}

func (d *driver) read(output *json.Decoder) error {
	for {
		var r response
		if err := output.Decode(&r); err != nil {
			return err
		}
		d.mu.Lock()
		c := d.calls[r.Call]
		d.mu.Unlock()
		if r.Asks == nil {
			c.done <- r
			continue
		}
		r.Asks.arrived = time.Now()
		go func() {
			// This fails only once the driver has ended, which the flows notice.
			_, _ = d.do(d.ended, request{Verb: "answer", Target: r.Asks.Ref, Verdict: c.callback(*r.Asks)}, nil)
		}()
	}
}

// do waits for the response to a request. The callback serves the client that the request starts.
func (d *driver) do(ctx context.Context, r request, back callback) (response, error) {
	c := call{make(chan response, 1), back}
	d.mu.Lock()
	r.Call, d.calls = len(d.calls), append(d.calls, c)
	d.mu.Unlock()
	d.writing.Lock()
	err := d.input.Encode(r)
	d.writing.Unlock()
	if err != nil {
		return response{}, err
	}
	select {
	case result := <-c.done:
		for i := range result.Messages {
			result.Messages[i].arrived = time.Now()
		}
		if result.Error != "" {
			return result, fmt.Errorf("%s: %w", r.Verb, clientError(result.Error))
		}
		return result, nil
	case <-ctx.Done():
		return response{}, fmt.Errorf("%s: %w", r.Verb, context.Cause(ctx))
	case <-d.ended.Done():
		return response{}, context.Cause(d.ended)
	}
}

// A clientError is the text of what a client threw, with its causes.
type clientError string

func (e clientError) Error() string { return string(e) }

func thrown(err error) (text string, ok bool) {
	e, ok := errors.AsType[clientError](err)
	return string(e), ok
}
