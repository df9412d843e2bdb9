package broker_test

import "testing"

func TestTheInventoryHasThePopLag(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.sendEach("a b c d e")
		f.ack(f.receives(popping(3), "a b c")[1])
		inventory := f.broker.Inventory()
		if len(inventory.Lags) != 1 || len(inventory.Groups) != 1 {
			t.Fatalf("got %+v", inventory)
		}
		if l, g := inventory.Lags[0], inventory.Groups[0]; l.Lag != 4 || l.InFlight != 2 || !l.IsPop || g.Lag != 4 || !g.IsOnline {
			t.Errorf("got %+v of %+v", l, g)
		}
	})
}
