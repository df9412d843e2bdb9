package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/uringmq/uringmq/internal/broker/drain"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	drainPollInterval = 500 * time.Millisecond
	// A name server has a broker's new routes within routeChecks pauses, unless something is wrong.
	routeChecks, routeCheckPause = 100, 50 * time.Millisecond
)

// A Drain says which broker to empty, and how.
type Drain struct {
	Broker string
	// Grace is how long the broker takes sends after it has left the write routes. With nil it chooses.
	Grace *time.Duration
	// Force drains it even if some topic has no other writable broker.
	Force bool
	// AssumeRead are topics whose broadcast groups, or lack of any group, do not hold the drain up.
	AssumeRead []string
}

// A DrainReport says what is left on a broker, and what to do about it.
type DrainReport struct {
	Broker string `json:"broker"`
	drain.Report
	Left []Leftover `json:"left"`
}

// A Leftover is one reason why the broker cannot be retired yet.
type Leftover struct {
	drain.Item
	Advice string `json:"advice"`
}

// DrainStatus starts no drain.
func (c *Cluster) DrainStatus(ctx context.Context, d *Drain) (*DrainReport, error) {
	return c.askDrain(ctx, d, wire.DrainStatus)
}

// UndoDrain puts the broker back into the write routes.
func (c *Cluster) UndoDrain(ctx context.Context, d *Drain) (*DrainReport, error) {
	return c.askDrain(ctx, d, wire.DrainUndo)
}

// StartDrain takes the broker out of the write routes, unless it is being drained already.
func (c *Cluster) StartDrain(ctx context.Context, d *Drain) (*DrainReport, error) {
	report, err := c.DrainStatus(ctx, d)
	if err != nil || report.Phase == drain.Refusing {
		return report, err
	}
	if report.Phase == drain.Serving {
		sole, err := c.onlyWritableOn(ctx, d.Broker)
		if err != nil {
			return nil, err
		}
		if len(sole) > 0 {
			problem := fmt.Sprintf("broker %q is the only writable one of %s, whose sends would fail", d.Broker, someTopics(sole))
			if !d.Force {
				return nil, fmt.Errorf("%s: put each on another broker first, with uringmq topic create, or give --force", problem)
			}
			c.warn(problem)
		}
	}
	if report, err = c.askDrain(ctx, d, wire.DrainStart); err == nil && !c.leavesRoutes(ctx, d.Broker) {
		c.warn(fmt.Sprintf("the name server still lists broker %q as writable, so sends may fail: look at the broker's log, or use --undo", d.Broker))
	}
	return report, err
}

// AwaitDrain shows progress each report, from the given one on, until one is safe or ctx ends. It returns the last.
// It asks the name server again whenever the broker cannot be reached, so it follows a restart or a failover.
func (c *Cluster) AwaitDrain(ctx context.Context, d *Drain, last *DrainReport, progress func(*DrainReport)) (*DrainReport, error) {
	current, failing := c, false
	defer func() {
		if current != c {
			current.Close()
		}
	}()
	for !last.Safe {
		if last.Phase == drain.Serving {
			return last, fmt.Errorf("broker %q is not being drained", d.Broker)
		}
		progress(last)
		if err := wait.Sleep(ctx, drainPollInterval); err != nil {
			return last, err
		}
		report, err := current.DrainStatus(ctx, d)
		switch {
		case err == nil:
			last, failing = report, false
			continue
		case ctx.Err() != nil:
			return last, ctx.Err()
		case client.HasCode(err, wire.NoPermission), client.HasCode(err, wire.UnknownRequest):
			return last, err
		case !failing:
			c.warn(fmt.Sprintf("%v; trying again", err))
		}
		failing = true
		if reopened, err := Open(ctx, c.id, c.namesrvs, func(string) {}); err == nil {
			if current != c {
				current.Close()
			}
			current = reopened
		}
	}
	return last, nil
}

func (c *Cluster) askDrain(ctx context.Context, d *Drain, action string) (*DrainReport, error) {
	b, err := c.masterOf(d.Broker)
	if err != nil {
		return nil, err
	}
	fields := client.Fields{"action": action, "assumeRead": strings.Join(d.AssumeRead, " ")}
	if d.Grace != nil {
		fields["graceMillis"] = fmt.Sprint(d.Grace.Milliseconds())
	}
	report, err := decode[drain.Report](b.do(ctx, request(wire.DrainBroker, fields)))
	if err != nil {
		return nil, explainOwnRequest(err)
	}
	if report.Safe {
		if err := c.addAbsentGroups(ctx, b, &report); err != nil {
			return nil, fmt.Errorf("cannot tell whether another broker's groups have yet to read broker %q: %w", b.name, err)
		}
	}
	r := &DrainReport{Broker: b.name, Report: report, Left: []Leftover{}}
	for _, item := range report.Left {
		r.Left = append(r.Left, Leftover{item, r.advise(item)})
	}
	return r, nil
}

func (c *Cluster) masterOf(name string) (*broker, error) {
	var names []string
	for _, b := range c.brokers {
		if b.name == name {
			return b, nil
		}
		names = append(names, b.name)
	}
	return nil, errNotListed(name, names)
}

// onlyWritableOn lists the applications' topics that producers can send to on this broker, and on no other.
func (c *Cluster) onlyWritableOn(ctx context.Context, name string) (sole []string, err error) {
	b, err := c.masterOf(name)
	if err != nil {
		return nil, err
	}
	topics, err := c.applicationTopics(ctx, b)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		writable, err := c.writableBrokers(ctx, topic)
		if err != nil {
			return nil, err
		}
		if slices.Equal(writable, []string{name}) {
			sole = append(sole, topic)
		}
	}
	return sole, nil
}

// applicationTopics lists those of a broker's topics that are neither the system's nor a group's.
func (c *Cluster) applicationTopics(ctx context.Context, b *broker) ([]string, error) {
	names, err := b.allTopics(ctx)
	return slices.DeleteFunc(names, func(name string) bool { return c.isSystemTopic(name) || record.IsGroupTopic(name) }), err
}

// allTopics lists a broker's topics in order.
func (b *broker) allTopics(ctx context.Context) ([]string, error) {
	table, err := decode[struct {
		Topics map[string]struct{} `json:"topicConfigTable"`
	}](b.do(ctx, request(wire.GetAllTopics, nil)))
	return slices.Sorted(maps.Keys(table.Topics)), err
}

func (c *Cluster) writableBrokers(ctx context.Context, topic string) (names []string, err error) {
	shares, err := c.names.Route(ctx, topic)
	if client.HasCode(err, wire.NoTopic) {
		return nil, nil
	}
	for _, share := range shares {
		if share.Writable && share.WriteQueues > 0 {
			names = append(names, share.Broker)
		}
	}
	return names, err
}

// leavesRoutes goes by the topic that has the broker's name.
func (c *Cluster) leavesRoutes(ctx context.Context, name string) bool {
	for range routeChecks {
		if writable, err := c.writableBrokers(ctx, name); err == nil && !slices.Contains(writable, name) {
			return true
		}
		if wait.Sleep(ctx, routeCheckPause) != nil {
			break
		}
	}
	return false
}

func someTopics(names []string) string {
	const shown = 20
	switch {
	case len(names) == 1:
		return "topic " + names[0]
	case len(names) > shown:
		return fmt.Sprintf("the topics %s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return "the topics " + strings.Join(names, ", ")
}

func (r *DrainReport) advise(item drain.Item) string {
	giveUp := "lose them with uringmq topic delete " + item.Topic + " --broker " + r.Broker
	switch kind := item.Kind; {
	case kind == drain.Sends && r.Phase == drain.Serving:
		return "it is not being drained: run uringmq drain " + r.Broker
	case kind == drain.Sends && r.Phase == drain.Leaving:
		return "wait: it takes sends until " + r.RefusesAt.Local().Format(time.RFC3339) + ", while producers refresh their routes"
	case kind == drain.Sends:
		return "wait a few seconds for the last sends"
	case kind == drain.Lag && item.Consumers > 0:
		return "wait for the group's consumers"
	case kind == drain.Lag:
		return "start the group's consumers or, if it is out of use, run uringmq group delete " + item.Group
	case kind == drain.Timers && item.Group != "":
		return "wait until these retries are due, and consumed"
	case kind == drain.Timers:
		return "wait until they are due, and consumed"
	case kind == drain.Undecided:
		return "wait for their producers, or decide them with uringmq transactions"
	case kind == drain.DeadLetters:
		return "run uringmq redrive " + item.Group + " --send, or " + giveUp
	case kind == drain.GivenUp:
		return "run uringmq redrive --transactions --send, or " + giveUp
	case kind == drain.NoGroup:
		return "no group has an offset here: consume them, or give --assume-read " + item.Topic
	case kind == drain.Broadcast:
		return "only its members have their offsets: once they have caught up, give --assume-read " + item.Topic
	}
	return "ask again"
}
