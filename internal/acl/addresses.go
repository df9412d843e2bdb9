package acl

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errPattern = errors.New("give addresses like 10.0.0.1, 10.0.*.*, 10.0.0.1-9, 10.0.0.{1,5} or 10.0.0.0/8")

// addresses are a white list.
type addresses []func(netip.Addr) bool

func (list addresses) has(address netip.Addr) bool {
	return slices.ContainsFunc(list, func(matches func(netip.Addr) bool) bool { return matches(address) })
}

// hasStrangers reports whether the list takes in addresses that belong to nobody, and so everybody's.
func (list addresses) hasStrangers() bool {
	return list.has(netip.IPv4Unspecified()) || list.has(netip.IPv6Unspecified())
}

func (list *addresses) read(n *yaml.Node) error { return text(list.add)(n) }

// add takes RocketMQ's patterns, and networks.
func (list *addresses) add(pattern string) error {
	pattern = strings.Join(strings.Fields(pattern), "")
	head, choices, ok := strings.Cut(pattern, "{")
	if !ok {
		head, choices = "", pattern
	} else if choices, ok = strings.CutSuffix(choices, "}"); !ok {
		return errPattern
	}
	for choice := range strings.FieldsFuncSeq(choices, func(r rune) bool { return r == ',' }) {
		matches, err := parsePattern(head + choice)
		if err != nil {
			return err
		}
		*list = append(*list, matches)
	}
	return nil
}

func parsePattern(pattern string) (func(netip.Addr) bool, error) {
	if pattern == "*" || pattern == "*.*.*.*" || pattern == "*:*:*:*:*:*:*:*" {
		return func(netip.Addr) bool { return true }, nil
	}
	if network, err := netip.ParsePrefix(pattern); err == nil {
		return network.Contains, nil
	}
	separator, highest := ".", "255"
	if strings.Contains(pattern, ":") {
		separator, highest = ":", "ffff"
	}
	lows, highs, open := strings.Split(pattern, separator), strings.Split(pattern, separator), false
	for i, part := range lows {
		switch from, to, isRange := strings.Cut(part, "-"); {
		case part == "*":
			lows[i], highs[i], open = "0", highest, true
		case open: // RocketMQ would ignore this part, and let in more than was written
			return nil, errPattern
		case isRange:
			lows[i], highs[i], open = from, to, true
		}
	}
	low, lowErr := netip.ParseAddr(strings.Join(lows, separator))
	high, highErr := netip.ParseAddr(strings.Join(highs, separator))
	if lowErr != nil || highErr != nil || high.Less(low) {
		return nil, errPattern
	}
	return func(address netip.Addr) bool { return !address.Less(low) && !high.Less(address) }, nil
}
