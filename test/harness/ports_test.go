package harness

import (
	"fmt"
	"net"
	"testing"
)

func TestReservedPortsStayTakenBetweenTheLivesOfAServer(t *testing.T) {
	first := ReservePorts(t, 3)
	for port := first; port < first+3; port++ {
		for range 2 {
			if reserve(t, port) != 0 {
				t.Errorf("port %d was free for others", port)
			}
			listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
			Must(t, err)
			Must(t, listener.Close())
		}
	}
}

func TestNoOtherBrokerHasItsVIPPortAmongTheReserved(t *testing.T) {
	if port := ReservePorts(t, 1) + 2; reserve(t, port) != 0 {
		t.Errorf("port %d was free for others", port)
	}
}
