package registrar

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/uringmq/uringmq/internal/cluster/namesrv"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// KeyGRPC is the entry of a broker's runtime information that lists its gRPC addresses, with commas between them.
const KeyGRPC = "uringmqGrpcAddresses"

const (
	// lookupTimeout bounds a question to one name server or master, so that a client's 3 s cover a second try.
	lookupTimeout = time.Second
	// addressesLifetime is how long a master's answer is used, and silenceLifetime how long one that gave none is left alone.
	addressesLifetime, silenceLifetime = time.Second, 3 * time.Second
	// unusedLifetime is how long a master is remembered that no route has named.
	unusedLifetime = 10 * time.Minute
)

// A Directory finds routes for the gRPC front end. Routes have only Remoting addresses, and Apache's name
// servers would drop any other. So it asks each master for its gRPC addresses, which works with every name server.
type Directory struct {
	builtin *namesrv.Server
	remotes []*sharedConn
	// preferred is the index of the last remote that has answered.
	preferred atomic.Int64
	identity  *identity.Identity
	logger    *slog.Logger

	asking  singleflight.Group
	mu      sync.Mutex
	masters map[string]masterAnswer
	// masterConns has those that PassOn has used, by address.
	masterConns map[string]*sharedConn
}

type masterAnswer struct {
	addresses []string
	until     time.Time
	// trouble is the last that was logged.
	trouble string
}

// NewDirectory asks the config's name servers, or the built-in one if there are none.
func NewDirectory(config Config) *Directory {
	d := &Directory{builtin: config.Builtin, identity: config.Identity, logger: config.Logger, masters: map[string]masterAnswer{}}
	d.masterConns = map[string]*sharedConn{}
	for _, address := range config.Namesrvs {
		d.remotes = append(d.remotes, newSharedConn(address, config.Identity))
	}
	return d
}

// Close ends its connections.
func (d *Directory) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, remote := range slices.AppendSeq(slices.Clone(d.remotes), maps.Values(d.masterConns)) {
		remote.drop(remote.conn.Load())
	}
}

// Route returns one without brokers for a topic that no name server knows. It fails if none answers.
func (d *Directory) Route(ctx context.Context, topic string) (route wire.Route, err error) {
	if len(d.remotes) == 0 {
		return d.builtin.Route(topic), nil
	}
	// A name server that has just started knows nothing yet, so the others are asked too.
	first, isUnknown := int(d.preferred.Load()), false
	for i := 0; i < len(d.remotes) && ctx.Err() == nil; i++ {
		next := (first + i) % len(d.remotes)
		if route, err = d.remotes[next].route(ctx, topic); err == nil {
			d.preferred.Store(int64(next))
			return route, nil
		}
		if client.HasCode(err, wire.NoTopic) {
			isUnknown = true
		} else {
			d.preferred.CompareAndSwap(int64(next), int64((next+1)%len(d.remotes)))
		}
	}
	if isUnknown {
		return wire.Route{}, nil
	}
	return wire.Route{}, fmt.Errorf("no name server answers: %w", cmp.Or(err, ctx.Err()))
}

// GRPCAddresses returns those of the master at a Remoting address. While it does not answer, they are what it last said.
func (d *Directory) GRPCAddresses(master string) []string {
	if known := d.answerOf(master); time.Now().Before(known.until) {
		return known.addresses
	}
	_, _, _ = d.asking.Do(master, func() (any, error) { // the answer is in the table
		d.ask(master)
		return nil, nil
	})
	return d.answerOf(master).addresses
}

// PassOn has a master in a route carry out a client's request. All share one connection, or clients could use up the descriptors.
func (d *Directory) PassOn(master string, request client.Request, timeout time.Duration) error {
	_, err := d.connTo(master).do(context.Background(), request, timeout)
	return err
}

func (d *Directory) connTo(master string) *sharedConn {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.masterConns[master] == nil {
		d.masterConns[master] = newSharedConn(master, d.identity)
	}
	return d.masterConns[master]
}

func (d *Directory) answerOf(master string) masterAnswer {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.masters[master]
}

func (d *Directory) ask(master string) {
	old := d.answerOf(master)
	answer := masterAnswer{addresses: old.addresses, until: time.Now().Add(silenceLifetime)}
	if info, err := d.runtimeInfo(master); err != nil {
		answer.trouble = "cannot ask a master for its gRPC port, so routes have only what it has said before"
		if answer.trouble != old.trouble {
			d.logger.Warn(answer.trouble, "master", master, "error", err)
		}
	} else {
		answer.addresses = strings.FieldsFunc(info[KeyGRPC], func(r rune) bool { return r == ',' })
		for i, address := range answer.addresses {
			answer.addresses[i] = onHostOf(master, address)
		}
		answer.until = time.Now().Add(addressesLifetime)
		if len(answer.addresses) == 0 {
			answer.trouble = "a master has no gRPC port that other hosts can reach, so gRPC clients will not use its queues: see its --grpc-listen"
			if answer.trouble != old.trouble {
				d.logger.Warn(answer.trouble, "master", master)
			}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.masters, func(_ string, a masterAnswer) bool { return time.Since(a.until) > unusedLifetime })
	d.masters[master] = answer
}

func (d *Directory) runtimeInfo(master string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	conn, err := client.DialAs(ctx, d.identity, master)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.RuntimeInfo(ctx)
}
