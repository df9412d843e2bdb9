// Package filters applies a subscription to a queue: tags by the codes in its
// entries, and SQL92 by the properties in its records.
package filters

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/filters/sql92"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/storage/disk/mapped"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
)

const (
	// maxCachedText bounds the cache by the text of its expressions, each with entryCost added.
	maxCachedText = 1 << 20
	entryCost     = 128
	// parsedPerByte is the most memory that a parsed expression takes for each byte of its text.
	parsedPerByte = 48
	// maxRounds bounds the reads that one SQL92 pull makes while nothing matches.
	maxRounds = 6
)

// A Filter selects messages. The zero value selects all.
type Filter struct {
	tagCodes []int32
	// tags is set only by CompileExact.
	tags []string
	sql  *sql92.Expression
	size int
}

// Size estimates the memory that the filter keeps alive.
func (f Filter) Size() int { return f.size }

// IsSQL reports whether the filter looks into records, and so may read beyond its limits to find a match.
func (f Filter) IsSQL() bool { return f.sql != nil }

// A Cache saves parsing an SQL92 expression for every pull. The zero value is empty.
type Cache struct {
	SQLDisabled bool

	mu     sync.RWMutex
	parsed map[string]*sql92.Expression
	size   int
}

// Compile returns a subscription's filter.
func (c *Cache) Compile(s *groups.Subscription) (f Filter, err error) {
	switch {
	case !s.IsSQL():
		f.tagCodes, err = s.TagCodes()
		f.size = 4 * cap(f.tagCodes)
	case c.SQLDisabled:
		err = errs.SQLDisabled.Errorf("the broker does not filter by SQL92: see its --sql-filters (enablePropertyFilter)")
	default:
		f.sql, err = c.parse(s.Expression)
		f.size = parsedPerByte * len(s.Expression)
	}
	return f, err
}

// CompileExact is Compile for a client that does not check tags again, so that one tag must not pass for another with its code.
func (c *Cache) CompileExact(s *groups.Subscription) (f Filter, err error) {
	if f, err = c.Compile(s); err == nil && f.tagCodes != nil {
		f.tags, err = s.Tags()
		f.size += len(s.Expression) + 16*len(f.tags)
	}
	return f, err
}

// CouldBeSQL reports whether an expression whose type is unknown parses as SQL92. A list of plain tags does not.
func (c *Cache) CouldBeSQL(text string) bool {
	if !strings.ContainsAny(strings.TrimSpace(text), " \t\r\n=<>(") || strings.Contains(text, "||") && !strings.Contains(text, "'") {
		return false
	}
	_, err := c.parse(text)
	return err == nil
}

func (c *Cache) parse(text string) (*sql92.Expression, error) {
	c.mu.RLock()
	parsed := c.parsed[text]
	c.mu.RUnlock()
	if parsed != nil {
		return parsed, nil
	}
	parsed, err := sql92.Parse(text)
	if err != nil {
		return nil, errs.BadFilter.Errorf("the SQL92 expression is not valid: %v", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	cost := len(text) + entryCost
	if c.parsed == nil || c.size+cost > maxCachedText {
		c.parsed, c.size = map[string]*sql92.Expression{}, 0
	}
	c.parsed[text], c.size = parsed, c.size+cost
	return parsed, nil
}

// Read is Queue.Read of the messages that the filter selects. Next never passes
// one of them that the result leaves out.
func (f Filter) Read(ctx context.Context, q *store.Queue, from int64, limits store.ReadLimits, out *store.Records) error {
	if f.sql == nil {
		if err := q.Read(ctx, from, limits, f.tagCodes, out); err != nil || f.tags == nil {
			return err
		}
		return mapped.Guard(func() { out.List = slices.DeleteFunc(out.List, f.lacksTag) })
	}
	// The rarer the matches, the more each round reads.
	wanted := min(limits.Count, store.MaxReadCount)
	limits.Count = wanted
	for range maxRounds {
		if err := q.Read(ctx, from, limits, nil, out); err != nil {
			return err
		}
		if err := mapped.Guard(func() { f.keepMatches(out, wanted) }); err != nil {
			return err
		}
		if len(out.List) > 0 || out.Next >= out.Max {
			break
		}
		from, limits.Count = out.Next, max(2*limits.Count, store.DefaultReadCount)
	}
	return nil
}

func (f Filter) lacksTag(r record.Record) bool { return !f.Selects(r.Properties()) }

// Selects is for a filter from CompileExact.
func (f Filter) Selects(properties record.Properties) bool {
	if f.sql != nil {
		return f.sql.Matches(properties)
	}
	own := properties.Get(record.PropertyTag)
	return f.tags == nil || slices.ContainsFunc(f.tags, func(tag string) bool { return tag == string(own) })
}

func (f Filter) keepMatches(out *store.Records, wanted int) {
	out.List = slices.DeleteFunc(out.List, func(r record.Record) bool { return !f.sql.Matches(r.Properties()) })
	if len(out.List) > wanted {
		out.Next = out.List[wanted].QueueOffset()
		out.List = slices.Delete(out.List, wanted, len(out.List))
	}
}
