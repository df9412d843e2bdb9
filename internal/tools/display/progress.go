// Package display writes what the commands show: tables, reports and progress.
// Text that comes from a user or a server is escaped, so that it cannot forge a line.
package display

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/uringmq/uringmq/internal/base/escape"
)

const progressSteps = 1000

// A Progress is a bar on a terminal. Elsewhere, as in a log, it is a line for
// each phase and each tenth of the job.
type Progress struct {
	out   io.Writer
	bar   *progressbar.ProgressBar
	doing string
	step  int
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out io.Writer) *Progress {
	p := &Progress{out: out}
	if escaping, ok := out.(*escape.Writer); ok {
		out = escaping.Unwrap() // the bar moves the cursor
	}
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		p.bar = progressbar.NewOptions(progressSteps,
			progressbar.OptionSetWriter(out), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetPredictTime(false), progressbar.OptionClearOnFinish())
	}
	return p
}

// Show reports what fraction of a phase is done. It ignores write errors, so that a job outlives its terminal.
func (p *Progress) Show(doing string, fraction float64) {
	doing = escape.Line(doing)
	step := min(int(fraction*progressSteps), progressSteps-1)
	switch tenth := progressSteps / 10; {
	case doing == p.doing && step == p.step:
	case p.bar != nil:
		if doing != p.doing {
			p.bar.Describe(fmt.Sprintf("%-21s", doing))
		}
		_ = p.bar.Set(step)
	case doing != p.doing || step/tenth != p.step/tenth:
		_, _ = fmt.Fprintf(p.out, "%3d%% %s\n", 100*step/progressSteps, doing)
	}
	p.doing, p.step = doing, step
}

// Finish removes the bar.
func (p *Progress) Finish() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
