package record

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func encode(d Message, p Position) Record {
	r := make(Record, d.Size(p.Topic))
	d.Encode(r, &p)
	return r
}

func TestLayoutIsRocketMQs(t *testing.T) {
	got := encode(Message{
		Body: []byte("hello"), Properties: Properties("a\x01b"), Flag: 9, SysFlag: 0x31, BornTime: 0x11, Reconsumed: 2,
		BornHost: netip.MustParseAddrPort("[::ffff:10.0.0.1]:80"), StoreHost: netip.MustParseAddrPort("127.0.0.1:10911"),
	}, Position{Topic: "T", QueueID: 3, QueueOffset: 4, LogOffset: 5, StoreTime: 0x22})
	want := "00000064 daa320a7 3610a686 00000003 00000009 0000000000000004 0000000000000005 00000001" +
		"0000000000000011 0a000001 00000050 0000000000000022 7f000001 00002a9f 00000002 0000000000000000" +
		"00000005 68656c6c6f 01 54 0003 610162"
	if hex.EncodeToString(got) != strings.ReplaceAll(want, " ", "") {
		t.Errorf("got %x", []byte(got))
	}
}

func TestRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	hosts := []netip.AddrPort{netip.MustParseAddrPort("1.2.3.4:5"), netip.MustParseAddrPort("[2001:db8::1]:65535")}
	for range 500 {
		d := Message{
			Body: bytes.Repeat([]byte{'b'}, random.IntN(300)), Properties: bytes.Repeat([]byte{'p'}, random.IntN(300)),
			Flag: random.Int32(), BornTime: 1 + random.Int64N(1<<50), Reconsumed: random.Int32(),
			BornHost: hosts[random.IntN(2)], StoreHost: hosts[random.IntN(2)],
		}
		p := Position{strings.Repeat("t", 1+random.IntN(MaxNameLength)), random.Int32(), random.Int64(), random.Int64(), random.Int64()}
		r, rest, err := Parse(append(encode(d, p), "rest"...))
		if err != nil || string(rest) != "rest" {
			t.Fatalf("%+v: %v", p, err)
		}
		position := Position{string(r.Topic()), r.QueueID(), r.QueueOffset(), r.LogOffset(), r.StoreTime()}
		checkSummary(t, r)
		again := r.Message()
		if position != p || !bytes.Equal(encode(again, position), r) || !bytes.Equal(r.Body(), d.Body) || r.StoreHost() != d.StoreHost {
			t.Fatalf("%+v and %+v came back as %+v and %+v", d, p, again, position)
		}
	}
}

func TestTagCodeIsJavas(t *testing.T) {
	for tag, want := range map[string]int32{"": 0, "TagA": 2598919, "中": 20013, "😀": 1772899, "polygenelubricants": -1 << 31} {
		if got := TagCode([]byte(tag)); got != want {
			t.Errorf("%q: got %d, want %d", tag, got, want)
		}
	}
}

func TestLabels(t *testing.T) {
	p := AppendLabels(Properties("junk\x02UNIQ_KEY\x01u"), "red", []string{"a", "b"})
	labels := p.Labels()
	var keys []string
	for key := range labels.Keys() {
		keys = append(keys, string(key))
	}
	if string(labels.Tag) != "red" || !slices.Equal(keys, []string{"u", "a", "b"}) || p.Get("junk") != nil {
		t.Errorf("%q gave %q and %q", p, labels.Tag, keys)
	}
}

func TestNames(t *testing.T) {
	for name, ok := range map[string]bool{
		"a-b_c|d%": true, strings.Repeat("a", 127): true, RetryPrefix + strings.Repeat("a", 248): true,
		"": false, "..": false, "a/b": false, "a b": false, "主题": false, "a\x00": false, strings.Repeat("a", 128): false,
	} {
		if err := CheckTopic(name); (err == nil) != ok {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestOffsetID(t *testing.T) {
	if id := AppendOffsetID(nil, netip.MustParseAddrPort("127.0.0.1:10911"), 255); string(id) != "7F00000100002A9F00000000000000FF" {
		t.Errorf("got %s", id)
	}
	if id := AppendOffsetID(nil, netip.MustParseAddrPort("171.205.239.9:65535"), 0x0123456789ABCDEF); string(id) != "ABCDEF090000FFFF0123456789ABCDEF" {
		t.Errorf("got %s", id)
	}
	if id := AppendOffsetID(nil, netip.MustParseAddrPort("[::1]:1"), 2); len(id) != 56 {
		t.Errorf("got %s", id)
	}
}

// checkSummary compares a summary with what the record's own methods find.
func checkSummary(t *testing.T, r Record) {
	got, p := Summary{Labels: Labels{Tag: []byte("left over")}}, r.Properties()
	got.Read(r)
	want := Summary{r.StoreTime(), r.Settles(), Labels{p.Get(PropertyTag), p.Get(PropertyUniqueKey), p.Get(PropertyKeys)}}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%q: got %+v, want %+v", r, got, want)
	}
}

func FuzzLabels(f *testing.F) {
	f.Add([]byte("TAGS\x01a\x02KEYS\x01\x02UNIQ_KEY\x01u\x01v\x02TAGS\x01b"))
	f.Add([]byte("TAGS\x02\x01TAGS\x01a\x02KEYSX\x01k\x02UNIQ_KEY"))
	f.Fuzz(func(t *testing.T, p []byte) {
		checkSummary(t, encode(Message{Properties: p[:min(len(p), MaxPropertiesSize)], Settles: 7}, Position{Topic: "t", StoreTime: 9}))
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(encode(Message{Body: []byte("b"), Properties: Properties("KEYS\x01a b\x02")}, Position{Topic: "t"})))
	f.Add([]byte(encode(Message{BornHost: netip.MustParseAddrPort("[::1]:1")}, Position{Topic: strings.Repeat("t", 200)})))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, rest, err := Parse(data)
		if err != nil {
			return
		}
		r.HasKey("a")
		checkSummary(t, r)
		hosts := r.BornHost().Addr().BitLen()/8 + r.StoreHost().Addr().BitLen()/8
		parts := MinSize - 9 + hosts + r.topicLengthSize() + len(r.Body()) + len(r.Topic()) + len(r.Properties())
		if parts != len(r) || len(r)+len(rest) != len(data) {
			t.Fatalf("the parts of a record of %d bytes add up to %d", len(r), parts)
		}
	})
}
