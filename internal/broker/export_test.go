package broker

import "github.com/uringmq/uringmq/internal/broker/offsets"

func (b *Broker) Offsets() *offsets.Table { return b.offsets }
