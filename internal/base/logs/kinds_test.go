package logs

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodOfOneKindHidesNoOtherKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := make(lines, 100)
		logger := slog.New(Throttle(slog.NewTextHandler(out, nil)))
		const flood = 1000
		for i := range flood + 1 {
			logger.WarnContext(WithKind(t.Context(), uint(i/flood)), "refused", "kind", i/flood)
		}
		if text := strings.Join(out.take(), ""); strings.Count(text, "kind=0") != burst || strings.Count(text, "kind=1") != 1 {
			t.Errorf("got %s", text)
		}
		time.Sleep(2 * interval)
	})
}
