package brokerconf

import "testing"

func TestThePullLimitIsHonoured(t *testing.T) {
	for value, want := range map[string]string{"32": "max-pull-messages=32", "5000": "max-pull-messages=1024"} {
		file, err := translate(t, lines("maxTransferCountOnMessageInMemory="+value), "")
		if err != nil {
			t.Fatal(err)
		}
		if got := flagsOf(file); got != want {
			t.Errorf("%s: got %s", value, got)
		}
	}
}
