package slots

import (
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// A namedConn adds its name to a list when it is closed.
type namedConn struct {
	net.Conn
	name   string
	closed *[]string
}

// RemoteAddr has the first letter of the name as its host.
func (c namedConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, c.name[0])} }

func (c namedConn) Close() error {
	*c.closed = append(*c.closed, c.name)
	return nil
}

func TestTheOldestOfTheLargestClassIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var closed []string
		evictions := 0
		table := Table{Limit: 5, Evicted: func() { evictions++ }}
		take := func(name string) *Slot { return table.Take(namedConn{name: name, closed: &closed}) }
		began := time.Now()
		take("a pinned").Set(Pinned)
		take("a active").Set(Active)
		take("b idle")
		first := take("a1")
		take("a2")
		take("a3")
		if waited := time.Since(began); waited != minAge {
			t.Errorf("the first eviction came after %v", waited)
		}
		first.Release() // its owner has seen the close
		take("a4").Release()
		take("a5")
		if !slices.Equal(closed, []string{"a1", "a2"}) || evictions != 2 {
			t.Errorf("closed %q, and counted %d", closed, evictions)
		}
	})
}

func TestPinnedConnectionsKeepTheirSlots(t *testing.T) {
	var closed []string
	table, conn := Table{Limit: 1}, namedConn{name: "a", closed: &closed}
	pinned := table.Take(conn)
	pinned.Set(Pinned)
	if table.Take(conn) != nil || closed != nil {
		t.Error("a pinned connection has lost its slot")
	}
	pinned.Release()
	if table.Take(conn) == nil {
		t.Error("a released slot is not free")
	}
}
