package wire

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

const goSendHeader = `{"code":10,"language":"GO","version":317,"opaque":7,"flag":0,"remark":"","extFields":{"batch":"false","bornTimestamp":"1766670000000",` +
	`"flag":"0","producerGroup":"g","properties":"UNIQ_KEY\u0001C0A8\u0002json\u0001{\"a\":\"\\\\\"}\u0002","queueId":3,"sysFlag":"0","topic":"orders"}}`

func describe(c *Command, err error) string {
	if err != nil {
		return "an error"
	}
	return fmt.Sprintf("%+v %v %d %q %q %q %q", c.Header, c.FromGo, c.Version, c.language, c.Remark, c.Fields, c.Body)
}

// decodeBothWays holds a connection's decoder to Decode, and reports whether its template has been used.
func decodeBothWays(t *testing.T, d *sendDecoder, c *Command, header string) (fitted bool) {
	t.Helper()
	var plain Command
	frame, misfits := jsonFrame(header, "body"), d.misfits
	want := describe(&plain, Decode(bytes.Clone(frame), &plain))
	if got := describe(c, d.decode(frame, c)); got != want {
		t.Fatalf("%s\ngot  %s\nwant %s", header, got, want)
	}
	return d.misfits == misfits
}

// nthSend changes what a client changes from one send to the next. The time moves only now and then.
func nthSend(header string, n int) string {
	return strings.NewReplacer(
		`"opaque":`, fmt.Sprint(`"opaque":`, n%90+1), `"e":"3"`, fmt.Sprintf(`"e":"%d"`, n%12), `"queueId":3`, fmt.Sprint(`"queueId":`, n%12),
		"1766670000000", fmt.Sprint(1766670000000+n/40), `KEY\u0001`, fmt.Sprint(`KEY\u0001`, n),
	).Replace(header)
}

func TestATemplateSoonFitsAClientsSends(t *testing.T) {
	for _, header := range []string{javaSendHeader, goSendHeader} {
		var d sendDecoder
		var c Command
		for n := range 200 {
			if fitted := decodeBothWays(t, &d, &c, nthSend(header, n)); !fitted && n >= 100 {
				t.Fatalf("send %d does not fit: %s", n, header)
			}
			decodeBothWays(t, &d, &c, `{"code":34,"opaque":1,"extFields":{"x":"a heartbeat must not change the template"}}`)
		}
	}
}

// FuzzTemplate teaches a decoder two headers, and then gives it a third, and the first again.
func FuzzTemplate(f *testing.F) {
	for _, header := range []string{javaSendHeader, goSendHeader} {
		f.Add(nthSend(header, 0), nthSend(header, 41), nthSend(header, 82))
		f.Add(nthSend(header, 0), nthSend(header, 41), strings.Replace(header, `\u0002`, `\x`, 1))
	}
	f.Add(`{"code":10,"opaque":1,"opaque":2,"extFields":{"a":null,"b":1}}`, `{"code":10,"opaque":1,"opaque":2,"extFields":{"a":null,"b":2}}`,
		`{"code":10,"opaque":"3","opaque":-4,"extFields":{"a":null,"b":1e5}}`)
	f.Fuzz(func(t *testing.T, first, second, third string) {
		var d sendDecoder
		var c Command
		for _, header := range []string{first, first, second, second, second, second, third, first, third} {
			decodeBothWays(t, &d, &c, header)
		}
	})
}
