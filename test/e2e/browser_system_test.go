//go:build system

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/uringmq/uringmq/test/harness"
)

// A browser is one tab of a headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu sync.Mutex
	// complaints are the tab's errors, warnings and dialogs, and requests the addresses that it has asked for.
	complaints, requests []string
}

func newBrowser(t *testing.T) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		harness.Lacks(t, err)
	}
	// chromedp turns the sandbox off for root alone, as whom Chromium does not start otherwise. No name is looked up.
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})
	b := &browser{t: t}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	b.ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(b.note))
	t.Cleanup(cancel)
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b *browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.URL)
	case *log.EventEntryAdded:
		if e.Entry.Level == log.EntryLevelError || e.Entry.Level == log.EntryLevelWarning {
			b.complaints = append(b.complaints, e.Entry.Text+" "+e.Entry.URL)
		}
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, fmt.Sprintf("%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *runtime.EventConsoleAPICalled:
		b.complaints = append(b.complaints, fmt.Sprint("console.", e.Type))
	case *page.EventJavascriptDialogOpening:
		b.complaints = append(b.complaints, "a dialog: "+e.Message)
	}
}

// checkLog demands that every request went to one of the origins, and that every complaint has one of the expected words.
func (b *browser) checkLog(origins []string, expected ...string) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.requests) == 0 {
		b.t.Error("no request was seen")
	}
	for _, address := range b.requests {
		if !slices.ContainsFunc(origins, func(origin string) bool { return strings.HasPrefix(address, origin) }) {
			b.t.Errorf("the page asked for %s", address)
		}
	}
	for _, complaint := range b.complaints {
		if !slices.ContainsFunc(expected, func(words string) bool { return strings.Contains(complaint, words) }) {
			b.t.Errorf("the browser complained: %s", complaint)
		}
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

// eval returns an expression's value as text.
func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	must(b.t, err)
	return value
}

// await waits until an expression is true.
func (b *browser) await(format string, args ...any) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			b.t.Logf("%s shows:\n%s", b.eval("location.href"), b.eval("document.body.innerText"))
			b.checkLog([]string{""})
		}
	}()
	harness.Eventually(b.t, fmt.Sprintf(format, args...), func() bool { return b.eval(format, args...) == "true" })
	held = true
}

// shows waits until each text can be seen.
func (b *browser) shows(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await("document.body.innerText.includes(%q)", text)
	}
}

// visit follows a link within the page.
func (b *browser) visit(fragment string) { b.eval("location.hash = %q", fragment) }

// press focuses an element, and types keys.
func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.await("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector)
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) prefer(colorScheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: colorScheme}},
	})
	must(b.t, err)
}

// save writes a picture of the whole page.
func (b *browser) save(path string) {
	shot, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	must(b.t, err)
	full, err := png.Decode(bytes.NewReader(shot))
	must(b.t, err)
	var small bytes.Buffer
	must(b.t, png.Encode(&small, withCommonColors(full)))
	must(b.t, os.WriteFile(path, small.Bytes(), 0o644))
}

// withCommonColors keeps the 256 that are most common, which makes a page's picture a third as large.
func withCommonColors(full image.Image) *image.Paletted {
	bounds, counts := full.Bounds(), map[color.Color]int{}
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			counts[full.At(x, y)]++
		}
	}
	colors := slices.SortedFunc(maps.Keys(counts), func(a, b color.Color) int { return counts[b] - counts[a] })
	reduced := image.NewPaletted(bounds, colors[:min(len(colors), 256)])
	draw.Draw(reduced, bounds, full, image.Point{}, draw.Src)
	return reduced
}
