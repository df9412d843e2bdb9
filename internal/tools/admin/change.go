package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/base/choice"
)

// Every change of a topic or a group goes in two rounds. The first only reads, and any broker's error ends it with nothing
// changed. In the second, one broker's error does not stop the others. Running a change again finishes it.

// A Scope is the brokers that a change is for. The zero value is all those of the only cluster.
type Scope struct {
	Cluster string
	Brokers []string
}

// A Result is what has become of a change on one server.
type Result string

// The results. After Failed, a request that got no response may still have taken effect.
const (
	Created   Result = "created"
	Altered   Result = "altered"
	Deleted   Result = "deleted"
	Unchanged Result = "unchanged"
	Failed    Result = "failed"
)

// An Outcome is what a change has done on one broker, or on one name server.
type Outcome struct {
	Broker  string `json:"broker,omitempty"`
	Namesrv string `json:"namesrv,omitempty"`
	Result  Result `json:"result"`
	// Changes says what was done there, even if something else then failed.
	Changes []string `json:"changes,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// did notes a step that has succeeded. The first decides the result.
func (o *Outcome) did(result Result, changes ...string) {
	if o.Result == Unchanged {
		o.Result = result
	}
	o.Changes = append(o.Changes, changes...)
}

// outcomes gathers those of one change.
type outcomes []Outcome

func (all *outcomes) add(o Outcome, change func(*Outcome) error) {
	o.Result = Unchanged
	if err := change(&o); err != nil {
		o.Result, o.Error = Failed, err.Error()
	}
	*all = append(*all, o)
}

func (all outcomes) err() error {
	var failures []error
	for _, o := range all {
		if o.Result == Failed {
			failures = append(failures, errors.New(o.Error))
		}
	}
	if len(failures) == 0 || len(all) == 1 {
		return errors.Join(failures...)
	}
	return fmt.Errorf("it has failed on %d of %d servers, and can be run again: %w", len(failures), len(all), errors.Join(failures...))
}

// brokersIn fails if a broker of the scope has no master, since a change would miss it.
func (c *Cluster) brokersIn(s Scope) ([]*broker, error) {
	clusters := map[string]bool{}
	var chosen []*broker
	for _, b := range slices.Concat(c.brokers, c.masterless) {
		if (s.Cluster == "" || s.Cluster == b.cluster) && (len(s.Brokers) == 0 || slices.Contains(s.Brokers, b.name)) {
			chosen, clusters[b.cluster] = append(chosen, b), true
		}
	}
	for _, name := range s.Brokers {
		if !slices.Contains(namesOf(chosen), name) {
			return nil, fmt.Errorf("the name server knows no broker %q%s", name, inCluster(s.Cluster))
		}
	}
	switch last := len(chosen) - 1; {
	case last < 0:
		return nil, fmt.Errorf("the name server knows no broker%s", inCluster(s.Cluster))
	case len(clusters) > 1 && len(s.Brokers) == 0:
		return nil, fmt.Errorf("the name server knows several clusters: give --cluster %s", choice.List(slices.Sorted(maps.Keys(clusters))...))
	case chosen[last].address == "":
		return nil, nothingChanged(fmt.Errorf("broker %q has no master", chosen[last].name), chosen, chosen[last])
	}
	return chosen, nil
}

func inCluster(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf(" in the cluster %q", name)
}

func namesOf(brokers []*broker) []string {
	names := []string{}
	for _, b := range brokers {
		names = append(names, b.name)
	}
	return names
}

// nothingChanged is for an error of the first round.
func nothingChanged(err error, among []*broker, failed *broker) error {
	others := namesOf(slices.DeleteFunc(slices.Clone(among), func(b *broker) bool { return b == failed || b.address == "" }))
	if len(others) == 0 {
		return fmt.Errorf("%w; nothing has changed", err)
	}
	return fmt.Errorf("%w; nothing has changed (to go on without it, give --broker %s)", err, strings.Join(others, ","))
}

// survey is the first round. It returns the scope's brokers, and what read has found on each.
func survey[T any](ctx context.Context, c *Cluster, s Scope, read func(context.Context, *broker) (T, error)) ([]*broker, []T, error) {
	brokers, err := c.brokersIn(s)
	if err != nil {
		return nil, nil, err
	}
	found := make([]T, len(brokers))
	for i, b := range brokers {
		if found[i], err = read(ctx, b); err != nil {
			return nil, nil, nothingChanged(err, brokers, b)
		}
	}
	return brokers, found, nil
}

// override applies a setting, unless the command has not named it.
func override[T any](value *T, setting *T) {
	if setting != nil {
		*value = *setting
	}
}

// A named is a setting as users read it.
type named struct{ name, value string }

// differences spells the settings that have changed or, without old ones, all that have a value.
func differences(old, now []named) (list []string) {
	for i, s := range now {
		switch {
		case old == nil && s.value != unset:
			list = append(list, s.name+" "+s.value)
		case old != nil && old[i] != s:
			list = append(list, fmt.Sprintf("%s %s to %s", s.name, old[i].value, s.value))
		}
	}
	return list
}

const unset = "unset"
