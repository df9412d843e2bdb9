package auth

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errPattern = errors.New("give addresses like 10.0.0.1, 10.0.*.*, 10.0.0.1-9, 10.0.0.{1,5} or 10.0.0.0/8")

// addresses are a white list.
type addresses []addressRange

// An addressRange includes both its ends. Every IPv4 address sorts before every IPv6 one.
type addressRange struct{ low, high netip.Addr }

var everyAddress = addressRange{netip.IPv4Unspecified(), lastOf(netip.MustParsePrefix("::/0"))}

func (list addresses) has(address netip.Addr) bool {
	return slices.ContainsFunc(list, func(r addressRange) bool { return !address.Less(r.low) && !r.high.Less(address) })
}

// isPublic reports whether an entry is wider than any one owner's network: a /8 of IPv4, or a /16 of public IPv6.
func (list addresses) isPublic() bool {
	return slices.ContainsFunc(list, func(r addressRange) bool {
		bits := 8
		if r.low.Is6() {
			if r.low.IsPrivate() && r.high.IsPrivate() || r.low.IsLinkLocalUnicast() && r.high.IsLinkLocalUnicast() {
				return false
			}
			bits = 16
		}
		return !netip.PrefixFrom(r.low, bits).Contains(r.high)
	})
}

func lastOf(network netip.Prefix) netip.Addr {
	raw := network.Addr().AsSlice()
	for bit := network.Bits(); bit < 8*len(raw); bit++ {
		raw[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(raw) // It has an address's length.
	return last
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
		entry, err := parsePattern(head + choice)
		if err != nil {
			return err
		}
		*list = append(*list, entry)
	}
	return nil
}

func parsePattern(pattern string) (addressRange, error) {
	if pattern == "*" || pattern == "*.*.*.*" || pattern == "*:*:*:*:*:*:*:*" {
		return everyAddress, nil
	}
	if network, err := netip.ParsePrefix(pattern); err == nil {
		return addressRange{network.Masked().Addr(), lastOf(network)}, nil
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
			return addressRange{}, errPattern
		case isRange:
			lows[i], highs[i], open = from, to, true
		}
	}
	low, lowErr := netip.ParseAddr(strings.Join(lows, separator))
	high, highErr := netip.ParseAddr(strings.Join(highs, separator))
	if lowErr != nil || highErr != nil || high.Less(low) {
		return addressRange{}, errPattern
	}
	return addressRange{low, high}, nil
}
