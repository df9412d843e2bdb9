package lines

import (
	"strings"
	"testing"
)

func TestLinesAsUsersSaveThem(t *testing.T) {
	for _, input := range []string{"a\n 中 \n", "\ufeffa\r\n\r\n 中 ", "\xff\xfea\x00\r\x00\n\x00 \x00\x2d\x4e \x00"} {
		var lines []string
		err := Each(strings.NewReader(input), func(line []byte) error {
			lines = append(lines, string(line))
			return nil
		})
		if got := strings.Join(lines, "|"); err != nil || got != "a| 中 " {
			t.Errorf("%q: got %q, %v", input, got, err)
		}
	}
	if err := Each(strings.NewReader("\n"+strings.Repeat("x", 8<<20)), nil); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("an overlong line gave %v", err)
	}
}
