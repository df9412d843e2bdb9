package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

// A leftOut is the error of a broker that has not responded, and without which the work goes on.
type leftOut struct{ error }

func isLeftOut(err error) bool { return errors.As(err, new(leftOut)) }

// AllowPartial has the results leave out a broker that does not respond, for as long as another is left.
// It is for work that changes nothing. Its caller must tell the user of LeftOut.
func (c *Cluster) AllowPartial() {
	spare := len(c.brokers) - 1
	for _, b := range c.brokers {
		b.spare = &spare
	}
}

// LeftOut names the brokers that the results have lacked from some point on, and says why. The error is nil if there are none.
func (c *Cluster) LeftOut() (names []string, why error) {
	for _, b := range c.brokers {
		if b.leftOut != nil {
			names, why = append(names, b.name), errors.Join(why, b.leftOut)
		}
	}
	return names, why
}

// failed names the broker in a request's error, and leaves it out if it may.
func (b *broker) failed(ctx context.Context, err error) error {
	if _, isResponse := errors.AsType[*wire.Error](err); isResponse || ctx.Err() != nil || b.spare == nil || *b.spare == 0 {
		return fmt.Errorf("broker %q: %w", b.name, err)
	}
	*b.spare--
	b.leftOut = leftOut{fmt.Errorf("broker %q is left out, since it does not respond: %w", b.name, err)}
	return b.leftOut
}

// eachBroker stops at the first error, unless that leaves a broker out.
func eachBroker(brokers []*broker, use func(*broker) error) error {
	for _, b := range brokers {
		if err := use(b); err != nil && !isLeftOut(err) {
			return err
		}
	}
	return nil
}
