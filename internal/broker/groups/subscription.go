package groups

import (
	"slices"
	"strings"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/record"
)

// maxTags bounds the tags in one expression.
const maxTags = 1024

// A Subscription is a member's filter on one topic, as a heartbeat gives it.
type Subscription struct {
	Topic       string `json:"topic"`
	Expression  string `json:"subString"`
	Type        string `json:"expressionType"`
	Version     int64  `json:"subVersion"`
	ClassFilter bool   `json:"classFilterMode"`
}

// IsSQL reports whether the expression is SQL92 and not a list of tags.
func (s *Subscription) IsSQL() bool { return s.Type == "SQL92" && !s.ClassFilter }

// A filter is a subscription without the differences of spelling that select the same messages.
type filter struct {
	isSQL      bool
	expression string
}

func (s *Subscription) filter() filter {
	tags, err := s.Tags()
	if err != nil {
		return filter{s.IsSQL(), trim(s.Expression)}
	}
	slices.Sort(tags)
	return filter{expression: strings.Join(slices.Compact(tags), "||")}
}

// TagCodes returns the codes of Tags. They are derived from the text, because
// the codes that Apache's Go client sends are wrong outside ASCII.
func (s *Subscription) TagCodes() (codes []int32, err error) {
	tags, err := s.Tags()
	for _, tag := range tags {
		codes = append(codes, record.TagCode([]byte(tag)))
	}
	return codes, err
}

// Tags returns the tags that the subscription selects, or nil if it selects everything.
func (s *Subscription) Tags() ([]string, error) {
	if s.ClassFilter {
		return nil, errs.BadFilter.Errorf("class filters are not supported: filter by tag or SQL92")
	}
	if s.Type != "" && s.Type != "TAG" {
		return nil, errs.BadFilter.Errorf("filters of type %.20q are not supported: filter by tag or SQL92", s.Type)
	}
	if expression := trim(s.Expression); expression == "" || expression == "*" {
		return nil, nil
	}
	var tags []string
	for tag := range strings.SplitSeq(s.Expression, "||") {
		if tag = trim(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	if len(tags) == 0 || len(tags) > maxTags {
		return nil, errs.BadFilter.Errorf("the tag expression names %d tags: it must name 1 to %d, or be *", len(tags), maxTags)
	}
	return tags, nil
}

// trim is Java's, which leaves the spaces of other scripts in place.
func trim(s string) string { return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' }) }
