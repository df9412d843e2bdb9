package replica

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/uringmq/uringmq/internal/broker/offsets"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/segment"
)

const (
	// catchUpRate is how much faster than the log grows a follower is fed from the disk, while sends are arriving.
	catchUpRate = 32 << 20
	// busyTime is how recent the last send must be for that.
	busyTime = 50 * time.Millisecond
)

// greet answers a hello, and serves the link that may follow.
func (l *Leader) greet(c *conn, h hello) {
	w := welcome{Verdict: streaming}
	own := l.store.History()
	if h.Term > 0 && h.Blank && h.History.Origin != own.Origin {
		h.History = store.History{} // it began a set of its own while the ledger was empty, and no message came
	}
	reshape, err := align(own, h.History)
	yields := false
	if !h.StatusOnly && h.Term == l.term && (err != nil || l.isMaster) {
		var conflict error
		yields, conflict = l.yieldsTo(h)
		err = cmp.Or(conflict, err)
	}
	switch {
	case h.StatusOnly:
		w.Status = l.Status()
	case h.Term != l.term && min(h.Term, l.term) == 0:
		c.refuse(errors.New("one node has a fixed role, and the other is elected"))
		return
	case h.Term != l.term:
		w.Verdict = notLeading
	case yields:
		w.Verdict = starting
	case err != nil:
		l.Logger.Warn("refusing a replica", "follower", h.Node.Address, "cause", err)
		c.refuse(err)
		return
	case reshape != nil && reshape.Origin != nil && !l.isReady(): // it is not known yet where the last snapshot ends
		w.Verdict = starting
	case reshape != nil:
		w.Verdict, w.Reshape = reshaping, reshape
	case l.connect(h, c):
		defer l.disconnect(h.Node, c)
		if l.onLink != nil {
			l.onLink()
		}
		if err := l.serveLink(c, h); l.ctx.Err() == nil && !errors.Is(err, io.EOF) {
			l.Logger.Warn("a follower's link has ended", "follower", h.Node.Address, "error", err)
		}
		return
	default:
		w.Verdict = notLeading
	}
	_ = c.welcome(w) // it will ask again
}

// yieldsTo stops leading if a follower that cannot be aligned has the better log.
func (l *Leader) yieldsTo(h hello) (bool, error) {
	better, err := l.judge(l.ctx, l.store, h)
	switch {
	case err != nil:
		l.stop(err)
	case better:
		l.Logger.Warn("stepping down, since a follower may have a better log", "follower", h.Node.Address)
		l.roster.admit(h.membership())
		l.stop(errOutdone)
	}
	return better, err
}

func (l *Leader) serveLink(c *conn, h hello) error {
	group, ctx := errgroup.WithContext(l.ctx)
	defer c.closeWith(ctx)()
	offered := make(chan []offsets.Position, 1)
	group.Go(func() error { return l.stream(ctx, c, h) })
	group.Go(func() error { return l.listen(c, h.Node, offered) })
	group.Go(func() error { return l.adoptOffered(ctx, c, offered) })
	return group.Wait()
}

// stream sends the log without waiting for any acknowledgement.
func (l *Leader) stream(ctx context.Context, c *conn, h hello) error {
	buffer, err := disk.NewBuffer(segment.MaxBatchSize)
	if err != nil {
		return err
	}
	defer buffer.Free()
	err = c.welcome(welcome{Verdict: streaming, End: l.store.Streamable()})
	var pace pacer
	var told memberList
	for from := h.History.End; err == nil; {
		var stretch segment.Stretch
		cold := false
		if from < l.store.Streamable() {
			if stretch, cold, err = readLog(ctx, l.store, c, from, buffer.Bytes); err != nil {
				break
			}
			from = max(from, stretch.End())
		}
		if list := l.roster.list(); c.version >= mendingVersion && (!slices.Equal(list.Members, told.Members) || list.Revision != told.Revision) {
			if err = sendJSON(c, kindMembers, list); err != nil {
				break
			}
			told = list
		}
		// A start means something only with a committed offset beyond the snapshot that allowed it.
		start := l.store.LogStart()
		if !l.isReady() {
			start = 0
		}
		if err = c.sendLog(stretch, l.store.Committed(), start); err != nil {
			break
		}
		if cold && !l.awaits(h.Node) {
			pace.spend(ctx, len(stretch.Bytes), l.store.Streamable)
		}
		err = withinHeartbeat(ctx, l.store.AwaitStreamable, from+1)
	}
	return err
}

func (l *Leader) listen(c *conn, node Node, offered chan<- []offsets.Position) error {
	for {
		k, payload, err := c.receive()
		var list []offsets.Position
		switch {
		case err != nil:
			return err
		case k == kindAck && len(payload) == 8 && int64(be.Uint64(payload)) <= l.store.Streamable():
			l.acknowledged(node, c, int64(be.Uint64(payload)))
		case k == kindOffsets && json.Unmarshal(payload, &list) == nil:
			select {
			case offered <- list:
			default: // it will offer them again
			}
		default:
			return errUnexpected(k)
		}
	}
}

// adoptOffered has a goroutine of its own, since its commits wait for the same link's acknowledgements.
func (l *Leader) adoptOffered(ctx context.Context, c *conn, offered <-chan []offsets.Position) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case list := <-offered:
			l.mu.Lock()
			adopt := l.adopt
			l.mu.Unlock()
			if adopt != nil && adopt(ctx, list) == nil {
				if err := sendJSON(c, kindOffsets, list); err != nil {
					return err
				}
			}
		}
	}
}

// A pacer spreads a follower's reads of the disk, so that commits hardly notice them.
type pacer struct {
	credit, end    int64
	looked, grewAt time.Time
}

func (p *pacer) spend(ctx context.Context, bytes int, logEnd func() int64) {
	for p.credit -= int64(bytes); ; {
		now, end := time.Now(), logEnd()
		if end > p.end {
			p.grewAt = now
		}
		earned := end - p.end + int64(min(now.Sub(p.looked), time.Second).Seconds()*catchUpRate)
		if p.credit, p.end, p.looked = min(p.credit+earned, 0), end, now; now.Sub(p.grewAt) > busyTime {
			p.credit = 0
		}
		if p.credit == 0 || !pause(ctx, time.Millisecond) {
			return
		}
	}
}
