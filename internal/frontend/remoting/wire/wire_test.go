package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func fieldsOf(c *Command) map[string]string {
	fields := map[string]string{}
	for _, f := range c.Fields {
		fields[string(f.Name)] = string(f.Value)
	}
	return fields
}

func TestHeadersAsClientsWriteThem(t *testing.T) {
	for header, want := range map[string]map[string]string{
		`{"code":1,"extFields":{"a":"x\u0001\"\\\/\n","b":"\u4e2d\ud83d\ude00中"}}`:   {"a": "x\x01\"\\/\n", "b": "中😀中"},
		"{ \r\n\"extFields\" : { \"a\" : \"b\" } ,\t\"code\" : 1 }\n":                {"a": "b"},
		`{"code":1,"extFields":{"n":-12,"t":true,"gone":null,"":""}}`:                {"n": "-12", "t": "true", "": ""},
		`{"code":1,"extFields":null,"remark":null,"later":{"x":["}",{"y":"\""}]}}`:   {},
		`{"code":1,"extFields":{"lone":"\ud83dx"},"serializeTypeCurrentRPC":"JSON"}`: {"lone": "\ufffdx"},
	} {
		var c Command
		if err := Decode(jsonFrame(header, "body"), &c); err != nil || c.Code != 1 || string(c.Body) != "body" || !maps.Equal(fieldsOf(&c), want) {
			t.Errorf("%s: got %q, %v", header, fieldsOf(&c), err)
		}
	}
}

func TestMalformedFrames(t *testing.T) {
	frames := [][]byte{
		[]byte("GET / HTTP/1.1\r\n\r\n"),
		{0, 0, 0, 4, 2, 0, 0, 0}, {0, 0, 0, 4, 0, 0, 0, 1}, {0, 0, 0, 0, 0, 0, 0, 0}, {0, 0, 0, 6, 1, 0, 0, 2, 0, 10},
		jsonFrame(`{"code":1,"extFields":{`+strings.Repeat(`"a":"b",`, maxFields)+`"a":"b"}}`, ""),
	}
	for _, header := range []string{
		``, `[]`, `{}`, `{"code":"x"}`, `{"code":1`, `{"code":1}x`, `{"code":1,}`, `{"code":4294967296}`,
		`{"code":1,"remark":"\x"}`, `{"code":1,"remark":"\u12"}`, `{"code":1,"extFields":{"a"}}`, `{"code":1,"x":[[}`,
	} {
		frames = append(frames, jsonFrame(header, ""))
	}
	for _, frame := range frames {
		if err := NewReader(bytes.NewReader(frame)).Read(new(Command)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q: got %v", frame, err)
		}
	}
}

func sample(h Header, body []byte) []byte {
	w := Begin(nil, h, "a \"remark\"\n")
	w.Text("text", "中\x01\\")
	w.Int("number", -7)
	w.Text("empty", "")
	return w.EndWith(body)
}

func TestRoundTripByteByByte(t *testing.T) {
	var stream []byte
	headers := []Header{{JSON, 310, 1 << 30, FlagOneWay}, {Binary, 11, -5, FlagResponse}}
	for _, h := range headers {
		stream = append(stream, sample(h, bytes.Repeat([]byte("b"), 10_000))...)
	}
	reader := NewReader(iotest.OneByteReader(bytes.NewReader(stream)))
	var c Command
	for _, h := range headers {
		err := reader.Read(&c)
		if want := map[string]string{"text": "中\x01\\", "number": "-7", "empty": ""}; err != nil || c.Header != h ||
			string(c.Remark) != "a \"remark\"\n" || len(c.Body) != 10_000 || !maps.Equal(fieldsOf(&c), want) {
			t.Errorf("%+v came back as %+v %q %q, %v", h, c.Header, c.Remark, fieldsOf(&c), err)
		}
	}
	if err := reader.Read(&c); !errors.Is(err, io.EOF) {
		t.Errorf("the end gave %v", err)
	}
}

func TestMemoryFollowsWhatArrives(t *testing.T) {
	big, small := sample(Header{}, make([]byte, MaxFrameSize-1000)), sample(Header{}, nil)
	for _, received := range []int{100, 1 << 20} {
		reader := NewReader(bytes.NewReader(big[:received]))
		if err := reader.Read(new(Command)); !errors.Is(err, io.EOF) || len(reader.buffer) > max(2*received, firstBufferSize) {
			t.Errorf("%d bytes took a buffer of %d (%v)", received, len(reader.buffer), err)
		}
	}
	reader := NewReader(io.MultiReader(bytes.NewReader(big), bytes.NewReader(small)))
	for reader.Read(new(Command)) == nil {
	}
	if len(reader.buffer) > busyBufferSize {
		t.Errorf("the buffer stayed at %d bytes", len(reader.buffer))
	}
}

func TestArgsNameTheBadField(t *testing.T) {
	c := &Command{Fields: []Field{{[]byte("big"), []byte("2147483648")}}}
	for name, want := range map[string]string{"big": `big is "2147483648"`, "absent": "absent is missing"} {
		args := Args{Command: c}
		args.Int(name, 32)
		if args.Err == nil || !strings.Contains(args.Err.Error(), want) {
			t.Errorf("%s: got %v", name, args.Err)
		}
	}
}

func FuzzParseInt(f *testing.F) {
	for _, seed := range []string{"0", "-1", "2147483647", "2147483648", "9223372036854775808", "1x", "1766670000123", "1234567:", "123/5678"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, bits := range []int{32, 64} {
			want, err := strconv.ParseInt(text, 10, bits)
			if got, ok := parseInt([]byte(text), bits); ok != (err == nil) || ok && got != want {
				t.Fatalf("%q in %d bits: got %d, %v", text, bits, got, ok)
			}
		}
	})
}

// FuzzFrames checks that whatever decodes means the same once it is encoded again.
func FuzzFrames(f *testing.F) {
	f.Add(append(sample(Header{Encoding: Binary}, []byte("body")), jsonFrame(javaSendHeader, "body")...))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var c, again Command
		for reader := NewReader(bytes.NewReader(stream)); reader.Read(&c) == nil && int(int16(c.Code)) == c.Code; {
			c.Encoding = Binary
			w := Begin(nil, c.Header, string(c.Remark))
			for _, field := range c.Fields {
				w.Bytes(string(field.Name[:min(len(field.Name), 1000)]), field.Value)
			}
			if err := Decode(w.EndWith(c.Body), &again); err != nil || again.Header != c.Header || len(again.Fields) != len(c.Fields) {
				t.Fatalf("%+v came back as %+v, %v", c, again, err)
			}
		}
	})
}

// FuzzJSONHeader holds the hand-written decoder to encoding/json's reading.
func FuzzJSONHeader(f *testing.F) {
	f.Add(`{"a":"\ud83d\ude00\u0001\t", "b" : ""}`)
	f.Add(javaSendHeader)
	f.Add(`{"i":"a\u0001\u0002bc\u0001defghijklm\u0002\u000an\"opqrstuvw\u0001","j":"long enough for whole words"}`)
	f.Fuzz(func(t *testing.T, fields string) {
		var c Command
		err := Decode(jsonFrame(`{"code":1,"extFields":`+fields+`}`, ""), &c)
		var want map[string]string
		if json.Unmarshal([]byte(fields), &want) != nil || !utf8.ValidString(fields) || strings.Contains(fields, "null") || len(c.Fields) == maxFields {
			return
		}
		if err != nil || !maps.Equal(fieldsOf(&c), want) {
			t.Fatalf("got %q, %v; want %q", fieldsOf(&c), err, want)
		}
	})
}
