package server

import (
	"context"

	"github.com/uringmq/uringmq/internal/frontend/budget"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

//go:fix inline
type Hold = budget.Reservation

//go:fix inline
type Budget = budget.Budget

//go:fix inline
func NewBudget(limits Limits, memory int64) *budget.Budget { return budget.New(limits.Options, memory) }

//go:fix inline
func (c *Conn) Budget() *budget.Budget { return c.Memory.Budget() }

//go:fix inline
func (c *Conn) CloseSlowReaders() { c.Memory.Budget().CloseSlowClients() }

//go:fix inline
func (c *Conn) HoldRequest(size int) budget.Reservation { return c.Memory.ReserveRequest(size) }

//go:fix inline
func (c *Conn) HoldGoroutines(count int) (budget.Reservation, error) {
	return c.Memory.ReserveGoroutines(count)
}

//go:fix inline
func (c *Conn) HoldListing() (budget.Reservation, error) { return c.Memory.ReserveListing() }

//go:fix inline
func (c *Conn) HoldFrame(size int) (budget.Reservation, error) { return c.Memory.ReserveOutput(size) }

//go:fix inline
func (c *Conn) HoldOutput(size int) (budget.Reservation, error) { return c.Memory.ReserveRecords(size) }

//go:fix inline
func (c *Conn) WriteYielding(views [][]byte, release func(), memory *budget.Reservation, reread func(view int) ([]byte, error)) {
	c.WritePreemptible(views, release, memory, reread)
}

//go:fix inline
func (c *Conn) Tell(code int, body []byte, fields ...wire.Field) {
	c.Outbox.Write(code, body, fields...)
}

//go:fix inline
func (c *Conn) Post(code int, body []byte, fields ...wire.Field) bool {
	return c.Outbox.TrySend(code, body, fields...)
}

//go:fix inline
func (c *Conn) Notify(code int, body []byte, fields ...wire.Field) error {
	return c.Outbox.Send(code, body, fields...)
}

//go:fix inline
func (c *Conn) Call(ctx context.Context, code int, body []byte, fields ...wire.Field) (*wire.Command, error) {
	return c.Outbox.RoundTrip(ctx, code, body, fields...)
}
