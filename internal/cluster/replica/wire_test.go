package replica

import "testing"

func TestNegotiate(t *testing.T) {
	for name, c := range map[string]struct{ oldest, newest, want int }{
		"version 1, which gives no range": {1, 0, 1},
		"this build":                      {oldestVersion, newestVersion, newestVersion},
		"a later build":                   {oldestVersion, newestVersion + 3, newestVersion},
		"one that has dropped ours":       {newestVersion + 1, newestVersion + 3, 0},
		"no version":                      {0, 0, 0},
	} {
		if got, err := negotiate(c.oldest, c.newest); got != c.want || (err != nil) != (c.want == 0) {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, c.want)
		}
	}
}
