//go:build system && !race

package failover

import (
	"bytes"
	"fmt"
	"net"
	"strconv"
	"sync"
	"testing"
)

const (
	// etcdName stands for etcd in a link. A node goes by its advertised replica address.
	etcdName = "etcd"
	// maxHelloSize is how far into a connection a proxy looks for the caller's name.
	maxHelloSize = 4096
)

// A link is one direction between two parties.
type link struct{ from, to string }

// A network is the proxies through which nodes reach each other and etcd. A cut link is silent: it
// passes no bytes and no close. As with TCP, what was sent meanwhile arrives once it has healed.
type network struct {
	mu     sync.Mutex
	healed sync.Cond
	cuts   map[link]bool
}

func newNetwork(tb testing.TB) *network {
	n := &network{cuts: map[link]bool{}}
	n.healed.L = &n.mu
	tb.Cleanup(n.heal)
	return n
}

func (n *network) cut(links ...link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range links {
		n.cuts[l] = true
	}
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cuts)
	n.healed.Broadcast()
}

func (n *network) await(l link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.cuts[l] {
		n.healed.Wait()
	}
}

// A proxy stands at front for the party called name, which listens at back.
type proxy struct {
	name, front, back string
	// callers are those who may connect. If there are several, each names itself in its first message.
	// Anyone else, such as `uringmq cluster`, is never cut off.
	callers []string
}

func (n *network) serve(tb testing.TB, p proxy) {
	listener, err := net.Listen("tcp", p.front)
	must(tb, err)
	tb.Cleanup(func() { must(tb, listener.Close()) })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.relay(p, conn)
		}
	}()
}

func (n *network) relay(p proxy, front net.Conn) {
	back, err := net.Dial("tcp", p.back)
	if err != nil {
		_ = front.Close()
		return
	}
	var mu sync.Mutex
	var greeting []byte
	var caller string
	identify := func(sent []byte) string {
		mu.Lock()
		defer mu.Unlock()
		if caller == "" && len(greeting) < maxHelloSize {
			greeting = append(greeting, sent...)
			for _, name := range p.callers {
				if len(p.callers) == 1 || bytes.Contains(greeting, []byte(`"Node":{"address":`+strconv.Quote(name))) {
					caller = name
				}
			}
		}
		return caller
	}
	go n.pump(front, back, func([]byte) link { return link{p.name, identify(nil)} })
	n.pump(back, front, func(sent []byte) link { return link{identify(sent), p.name} })
}

// pump copies until either side ends, and then closes to.
func (n *network) pump(to, from net.Conn, via func([]byte) link) {
	defer func() { _ = to.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		size, readErr := from.Read(buffer)
		n.await(via(buffer[:size]))
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
