package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	core "github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// A Mode is how a group's consumers get a topic's messages, if they ask the broker.
type Mode string

// The modes, as the protocol spells them.
const (
	Pull Mode = "PULL"
	Pop  Mode = "POP"
)

// GroupSettings are those that a command has named. The others are nil.
type GroupSettings struct {
	Retries          *int32
	Ordered, Consume *bool
	// Mode and Start apply to Topics. Start applies only where the group has no offset.
	Topics []string
	Mode   *Mode
	Start  *Target
}

// A groupConfig is a group's settings on one broker.
type groupConfig struct {
	groups.Config
	// all keeps those too that only Apache's brokers know, so that a change leaves them alone.
	all map[string]json.RawMessage
}

func (g *groupConfig) UnmarshalJSON(text []byte) error {
	return cmp.Or(json.Unmarshal(text, &g.Config), json.Unmarshal(text, &g.all))
}

func (g groupConfig) with(s GroupSettings) groupConfig {
	override(&g.RetryMaxTimes, s.Retries)
	override(&g.Orderly, s.Ordered)
	override(&g.MayConsume, s.Consume)
	return g
}

func (g groupConfig) settings() []named {
	return []named{{"retries", fmt.Sprint(g.RetryMaxTimes)}, {"ordered", strconv.FormatBool(g.Orderly)}, {"consume", OnOff(g.MayConsume)}}
}

// OnOff spells a switch.
func OnOff(isOn bool) string {
	if isOn {
		return "on"
	}
	return "off"
}

func defaultGroupConfig(group string) (config *groupConfig, err error) {
	defaults, err := groups.ParseConfig(wire.AppendJSON(nil, map[string]string{"groupName": group}))
	if err == nil {
		err = json.Unmarshal(wire.AppendJSON(nil, defaults), &config)
	}
	return config, err
}

// groupTable has the settings of the groups that a broker lists, still encoded.
func (b *broker) groupTable(ctx context.Context) (map[string]json.RawMessage, error) {
	table, err := decode[struct {
		Groups map[string]json.RawMessage `json:"subscriptionGroupTable"`
	}](b.do(ctx, request(wire.GetAllGroups, nil)))
	return table.Groups, err
}

// groupConfig is nil if the broker does not list the group.
func (b *broker) groupConfig(ctx context.Context, group string) (config *groupConfig, err error) {
	// Apache's brokers make a group when they are asked for its settings alone.
	table, err := b.groupTable(ctx)
	if text, isListed := table[group]; isListed {
		err = json.Unmarshal(text, &config)
	}
	return config, err
}

func (b *broker) putGroup(ctx context.Context, config groupConfig) error {
	all := maps.Clone(config.all)
	all["retryMaxTimes"] = wire.AppendJSON(nil, config.RetryMaxTimes)
	all["consumeMessageOrderly"] = wire.AppendJSON(nil, config.Orderly)
	all["consumeEnable"] = wire.AppendJSON(nil, config.MayConsume)
	put := request(wire.PutGroup, nil)
	put.Body = wire.AppendJSON(nil, all)
	_, err := b.do(ctx, put)
	return err
}

// A groupFinding is what a change of a group has found on one broker.
type groupFinding struct {
	config *groupConfig
	// topics are those of the settings that the broker has.
	topics []string
}

func (c *Cluster) surveyGroup(ctx context.Context, group string, s GroupSettings, scope Scope) ([]*broker, []groupFinding, error) {
	if core.IsSystemGroup(group) && group != redriveGroup { // Apache's brokers may need that one made.
		return nil, nil, fmt.Errorf("the group name %s is reserved", group)
	}
	if err := record.CheckTopic(record.RetryPrefix + group); err != nil {
		return nil, nil, fmt.Errorf("group %s could have no retry topic: %w", group, err)
	}
	missing := slices.Clone(s.Topics)
	brokers, findings, err := survey(ctx, c, scope, func(ctx context.Context, b *broker) (finding groupFinding, err error) {
		for _, topic := range s.Topics {
			config, err := b.topicConfig(ctx, topic)
			if err != nil {
				return finding, err
			}
			if config != nil {
				finding.topics, missing = append(finding.topics, topic), slices.DeleteFunc(missing, func(name string) bool { return name == topic })
			}
		}
		finding.config, err = b.groupConfig(ctx, group)
		return finding, err
	})
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("topic %s does not exist", missing[0])
	}
	return brokers, findings, err
}

func firstConfig(findings []groupFinding) (config *groupConfig) {
	for _, finding := range findings {
		config = cmp.Or(config, finding.config)
	}
	return config
}

// CreateGroup makes a group on the brokers that lack it. Settings that are not named are those that it has on another of them, if any.
// It fails if the group exists with other settings than the named ones.
func (c *Cluster) CreateGroup(ctx context.Context, group string, s GroupSettings, scope Scope) ([]Outcome, error) {
	brokers, findings, err := c.surveyGroup(ctx, group, s, scope)
	if err != nil {
		return nil, err
	}
	for i, finding := range findings {
		if finding.config == nil {
			continue
		}
		if changes := differences(finding.config.settings(), finding.config.with(s).settings()); changes != nil {
			return nil, fmt.Errorf("group %s exists on broker %q with other settings; uringmq group alter would change %s", group, brokers[i].name, strings.Join(changes, ", "))
		}
	}
	return c.changeGroup(ctx, group, s, brokers, findings)
}

// AlterGroup changes the named settings. A broker that does not list the group yet gets it too, or it would make it with the defaults.
func (c *Cluster) AlterGroup(ctx context.Context, group string, s GroupSettings, scope Scope) ([]Outcome, error) {
	brokers, findings, err := c.surveyGroup(ctx, group, s, scope)
	if err != nil {
		return nil, err
	}
	if firstConfig(findings) == nil {
		return nil, fmt.Errorf("group %s does not exist", group)
	}
	return c.changeGroup(ctx, group, s, brokers, findings)
}

func (c *Cluster) changeGroup(ctx context.Context, group string, s GroupSettings, brokers []*broker, findings []groupFinding) ([]Outcome, error) {
	defaults, err := defaultGroupConfig(group)
	if err != nil {
		return nil, err
	}
	model := cmp.Or(firstConfig(findings), defaults)
	ctx = context.WithoutCancel(ctx)
	var done outcomes
	for i, b := range brokers {
		done.add(Outcome{Broker: b.name}, func(o *Outcome) error {
			config, result, old := cmp.Or(findings[i].config, model).with(s), Created, []named(nil)
			if findings[i].config != nil {
				result, old = Altered, findings[i].config.settings()
			}
			if changes := differences(old, config.settings()); changes != nil {
				if err := b.putGroup(ctx, config); err != nil {
					return err
				}
				o.did(result, changes...)
			}
			for _, topic := range findings[i].topics {
				if err := c.startGroup(ctx, b, group, topic, s.Start, o); err != nil {
					return err
				}
				if err := setMode(ctx, b, group, topic, s.Mode, o); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return done, done.err()
}

// startGroup never moves an offset, so that a script can make its groups on every run.
func (c *Cluster) startGroup(ctx context.Context, b *broker, group, topic string, start *Target, o *Outcome) error {
	if start == nil {
		return nil
	}
	r := Reset{Group: group, Topic: topic, To: *start}
	plan, err := b.planReset(ctx, r)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(plan, func(m Move) bool { return m.Old != nil }) {
		c.warn(fmt.Sprintf("on broker %q, group %s has offsets in topic %s, which stay; uringmq reset moves them", b.name, group, topic))
		return nil
	}
	moves, err := b.reset(ctx, r, plan)
	if err != nil {
		return err
	}
	var lag int64
	for _, m := range moves {
		lag += m.Lag
	}
	o.did(Altered, fmt.Sprintf("starts in %s with a lag of %d", topic, lag))
	return nil
}

func setMode(ctx context.Context, b *broker, group, topic string, mode *Mode, o *Outcome) error {
	if mode == nil {
		return nil
	}
	set := request(wire.SetRequestMode, nil)
	set.Body = wire.AppendJSON(nil, map[string]string{"consumerGroup": group, "topic": topic, "mode": string(*mode)})
	if _, err := b.do(ctx, set); err != nil {
		return err
	}
	o.did(Altered, fmt.Sprintf("mode %s in %s", *mode, topic))
	return nil
}
