package registrar

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// askTimeout is also what a frozen leader adds to a failover.
const askTimeout = time.Second

// The keys of a broker's runtime information that describe its claim to its name.
const (
	keyName    = "uringmqBrokerName"
	keyProcess = "uringmqProcess"
	keyTerm    = "uringmqTerm"
	keyHeld    = "uringmqNameHeldNanos"
)

var errLeaving = errors.New("it is leaving the routes")

// A Peer is what another node says of itself.
type Peer struct {
	// Name is empty if the node refused to say anything.
	Name string
	// Apache is true if it is not uringmq.
	Apache bool
	// Store and Process are empty if it does not tell them.
	Store, Process string
	Term           int64
	// Held is how long it has had its name.
	Held time.Duration
}

// RuntimeInfo returns the entries of the broker's runtime information that another node's Ask reads.
func (r *Registrar) RuntimeInfo() map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	info := map[string]string{keyName: r.config.Broker, keyProcess: r.process}
	if r.role != nil && r.Err() == nil {
		info[wire.FieldStore] = r.role.Store
		info[keyTerm] = strconv.FormatInt(r.role.Term, 10)
		info[keyHeld] = strconv.FormatInt(int64(r.claim.age()), 10)
	}
	return info
}

// ask is the default of Config.Ask.
func ask(ctx context.Context, config *Config, address string) (Peer, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(config.AskTimeout, askTimeout))
	defer cancel()
	conn, err := client.DialAs(ctx, config.Identity, address)
	if err != nil {
		return Peer{}, err
	}
	defer conn.Close()
	peer, err := describe(ctx, conn)
	if _, refused := errors.AsType[*wire.Error](err); refused {
		return Peer{}, nil
	}
	return peer, err
}

func describe(ctx context.Context, conn *client.Conn) (Peer, error) {
	info, err := conn.RuntimeInfo(ctx)
	if err != nil {
		return Peer{}, err
	}
	number := func(key string) int64 {
		n, _ := strconv.ParseInt(info[key], 10, 64) // what is missing is 0
		return n
	}
	if info[keyProcess] != "" {
		if info[keyTerm] == "" {
			return Peer{}, errLeaving
		}
		return Peer{Name: info[keyName], Store: info[wire.FieldStore], Process: info[keyProcess], Term: number(keyTerm), Held: time.Duration(number(keyHeld))}, nil
	}
	// Apache's brokers and older ones of uringmq tell their age only by the wall clock, and their name only with the settings.
	peer := Peer{Apache: info["uringmqBackend"] == "", Held: time.Since(time.UnixMilli(number("bootTimestamp")))}
	settings, err := conn.Do(ctx, client.Request{Header: wire.Header{Code: wire.GetBrokerConfig}})
	if err != nil {
		return Peer{}, err
	}
	for line := range bytes.Lines(settings.Body) {
		if name, ok := bytes.CutPrefix(line, []byte("brokerName=")); ok {
			peer.Name = string(bytes.TrimSpace(name))
		}
	}
	return peer, nil
}
