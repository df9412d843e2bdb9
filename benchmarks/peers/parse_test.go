package main

import (
	"testing"

	"github.com/uringmq/uringmq/benchmarks/loads"
)

func TestParseFio(t *testing.T) {
	for text, want := range map[string]diskSample{
		`{"jobs":[{"error":0,"read":{"bw_bytes":0,"iops":0},"write":{"bw_bytes":8192,"iops":2.0}}]}`: {8192, 2},
		"note: a remark\n" + `{"jobs":[{"read":{"bw_bytes":500,"iops":0.5},"write":{}}]}`:            {500, 0.5},
		// These are errors.
		`{"jobs":[{"error":28,"write":{"bw_bytes":8192,"iops":2}}]}`: {},
		`{"jobs":[{"read":{},"write":{}}]}`:                          {},
		`{"jobs":[]}`:                                                {},
		"fio: no such engine":                                        {},
		"":                                                           {},
	} {
		if got, err := parseFio([]byte(text)); got != want || (err != nil) != (want == diskSample{}) {
			t.Errorf("%s: got %v and %v, want %v", text, got, err, want)
		}
	}
}

func TestParseBench(t *testing.T) {
	text := []byte(`{"results":[{"msgs_per_sec":10,"consumed_per_sec":20,"p99_ms":1.5,"read_latency":{"p99_ms":7},"cpu_us_per_msg":4,"peak_memory_bytes":99}]}`)
	for kind, c := range map[loads.Kind]struct{ rate, p99 float64 }{loads.Send: {10, 1.5}, loads.Pull: {20, 1.5}, loads.Tail: {10, 7}} {
		want := sample{Rate: c.rate, latency: latency{P99: c.p99}, ServerCPU: 4, PeakMemory: 99}
		if got, err := parseBench(text, load{Kind: kind}); got != want || err != nil {
			t.Errorf("%s: got %+v and %v, want %+v", kind, got, err, want)
		}
	}
	for _, text := range []string{"", `{"results":[]}`, `{"results":[{"errors":5}]}`} {
		if _, err := parseBench([]byte(text), load{}); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestOnlyASlaveThatHasCaughtUpIsInSync(t *testing.T) {
	const leader = `{"nodes":[{"leader":true,"in_sync":true,"lag_bytes":0}`
	for _, c := range []struct {
		check  func([]byte) error
		text   string
		inSync bool
	}{
		{checkUringmqSlave, leader + `,{"leader":false,"in_sync":true,"lag_bytes":0}]}`, true},
		{checkUringmqSlave, leader + `,{"leader":false,"in_sync":true,"lag_bytes":9}]}`, false},
		{checkUringmqSlave, leader + `,{"leader":false,"in_sync":false,"lag_bytes":0}]}`, false},
		{checkUringmqSlave, leader + `]}`, false},
		{checkRocketmqSlave, `{"haConnectionInfo":[{"diff":0,"inSync":true}]}`, true},
		{checkRocketmqSlave, `{"haConnectionInfo":[{"diff":9,"inSync":true}]}`, false},
		{checkRocketmqSlave, `{"haConnectionInfo":[]}`, false},
	} {
		if err := c.check([]byte(c.text)); (err == nil) != c.inSync {
			t.Errorf("%s: %v", c.text, err)
		}
	}
}
