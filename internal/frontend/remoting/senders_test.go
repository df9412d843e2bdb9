package remoting

import "testing"

func TestSendersCountOnceAndAreForgotten(t *testing.T) {
	var count senderCount
	var countedIn [fewSenders + 1]int64
	for range 3 {
		for i := range fewSenders {
			if !count.areFew(&countedIn[i], 0) {
				t.Fatalf("%d connections are many", fewSenders)
			}
		}
	}
	if count.areFew(&countedIn[fewSenders], 0) {
		t.Error("one more is few")
	}
	if count.areFew(&countedIn[0], senderPeriod) {
		t.Error("the others are forgotten as soon as a period ends")
	}
	if !count.areFew(&countedIn[0], 2*senderPeriod) {
		t.Error("the others count after a whole period of silence")
	}
}
