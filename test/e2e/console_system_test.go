//go:build system

package e2e

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/test/harness"
)

var (
	consoleScreenshot = flag.String("screenshot", "", "instead of testing the console, run a shop's traffic for a minute, and save its overview in this file")
	consolePages      = flag.String("screenshots", "", "save each page of the console that the test sees in this folder")
)

// markup would show, load something and run a script, if the page ever parsed it.
const markup = `<img src="/parsed" onerror="alert(1)"><script>alert(2)</script>`

func (f *fixture) consoleURL() string { return "http://" + f.at.HTTP.String() + "/" }

func (b *browser) signIn(name, secret string) {
	b.t.Helper()
	b.await("document.activeElement.id === 'access-key'")
	b.do(chromedp.KeyEvent(name + kb.Tab + secret + kb.Enter))
}

// sawPage checks that the clients' text has stayed text.
func (b *browser) sawPage(name string) {
	b.t.Helper()
	if b.eval("document.querySelector('main img, main script') !== null || /[\\u202e\\u001b]/.test(document.body.textContent)") != "false" {
		b.t.Errorf("%s has a client's markup or control characters", name)
	}
	if *consolePages != "" {
		b.save(filepath.Join(*consolePages, name+".png"))
	}
}

func TestSystemConsole(t *testing.T) {
	b := newBrowser(t)
	if *consoleScreenshot != "" {
		takeScreenshot(b)
		return
	}
	f := newFixture(t, store.Options{}, withAccounts(scraperAccount))
	for i := range 60 {
		must(t, f.CreateTopic(t.Context(), fmt.Sprintf("topic-%02d", i), 1))
	}
	f.do(consumerOf("g", markup, "t", markup+"\u202e"))
	f.producer("", "").do(consumerOf("g", "two", "t", "paid", markup, "*"))
	f.do(commit("g", 0))
	f.do(commit("gone", 0))
	for _, body := range []string{"\xff\x00binary", markup + "\u202e\x1b[2J"} {
		_, err := f.Send(t.Context(), queue, record.AppendProperty(record.AppendLabels(nil, markup, []string{"order-1"}), markup, markup), []byte(body))
		must(t, err)
	}

	// A deep link survives the login.
	b.do(chromedp.Navigate(f.consoleURL() + "#/topics?sort=-name"))
	b.signIn("root", "wrong")
	b.shows("The access key or the secret key is wrong.")
	b.sawPage("login")
	b.do(chromedp.KeyEvent("root-hunter2" + kb.Enter))
	b.shows("topic-59", "1–50 of 61")
	if strings.Contains(b.eval("JSON.stringify([localStorage, sessionStorage, document.cookie, location.href])"), "hunter2") {
		t.Error("the browser keeps the secret")
	}
	walkTables(b)
	walkMessages(b)
	walkOverview(b)
	b.visit("#/replicas")
	b.shows("This broker has no replicas")
	b.visit("#/topics/" + markup)
	b.shows("No such page")
	origins := []string{f.consoleURL()}
	b.checkLog(origins, "401 (Unauthorized) "+f.consoleURL()+"console/api/login")

	walkAsOthers(b)
	origins = append(origins, walkReplicas(b)...)
	// The browser logs each request that fails, as some now were meant to.
	b.checkLog(origins, "Failed to load resource")
}

func walkTables(b *browser) {
	b.sawPage("topics")
	b.press(".pager button:last-child", kb.Enter)
	b.shows("topic-00", "51–61 of 61")
	b.press("[data-sort=messages]", kb.Enter)
	b.await("document.querySelector('tbody a')?.textContent === 't'")
	b.do(chromedp.KeyEvent("/"))
	b.await("document.activeElement.type === 'search'")
	b.eval("document.activeElement.select()") // chromedp types a key even if the page has taken it.
	b.do(chromedp.KeyEvent("C-07"))
	b.await("document.querySelector('tbody').innerText.startsWith('topic-07') && location.hash === '#/topics?sort=-messages&filter=C-07'")
	b.do(chromedp.KeyEvent("x"))
	b.shows("Nothing matches.")

	b.press("#nav a[href='#/groups']", kb.Enter)
	b.shows("Members disagree", "No member")
	b.sawPage("groups")
	b.press("tbody a[href='#/groups/g']", kb.Enter)
	b.shows("The members subscribe differently.", markup+`\u202e`, "two")
	b.await("document.querySelector('#members td').textContent === %q", markup)
	b.sawPage("group")
	b.press("#lags a[href='#/topics/t']", kb.Enter)
	b.shows("Oldest offset", "gone")
	b.sawPage("topic")
	b.press("#nav a[href='#/lag']", kb.Enter)
	b.await("document.querySelector('h1').textContent === 'Lag'")
	b.press("a[href='#/lag/gone/t']", kb.Enter)
	b.await("document.querySelector('#queues tbody tr')?.innerText === '0\\t0\\t2\\t0\\t0\\t2'")
	b.sawPage("queues")
}

func walkMessages(b *browser) {
	b.prefer("dark")
	defer b.prefer("light")
	b.visit("#/messages")
	b.press("#topic", "t")
	b.press("#key", "order-1"+kb.Enter)
	b.shows(markup+`\u202e\u001b[2J`, "00000000  ff 00 62 69", "No member", "Filtered")
	b.press("summary", kb.Enter)
	b.await("getComputedStyle(document.documentElement).backgroundColor === 'rgb(15, 19, 25)'")
	b.sawPage("messages")
	b.do(chromedp.Reload())
	b.shows(markup + `\u202e\u001b[2J`)
	b.visit("#/messages?topic=t&key=none")
	b.shows("No such message")
}

func walkOverview(b *browser) {
	b.visit("#/")
	b.shows("1 group whose members disagree", "Commit latency", "Largest lags")
	b.await("document.querySelectorAll('.chart:has(.line)').length === 6")
	b.press(".chart", kb.ArrowLeft)
	b.await("document.querySelector('.chart .cursor') !== null")
	b.sawPage("overview")
	b.press(".notice a[href*=abandoned]", kb.Enter)
	b.await("[...document.querySelectorAll('#groups tbody a')].map(a => a.textContent).join() === 'gone'")
}

func walkAsOthers(b *browser) {
	b.visit("#/groups/g")
	b.press("#sign-out", kb.Enter)
	b.signIn("scraper", "scraper-hunter2")
	b.shows("Members and subscriptions are hidden", "Members disagree")
	b.press("#sign-out", kb.Enter)
	b.signIn("reader", "reader-hunter2")
	b.shows("Heartbeat")
	b.visit("#/")
	b.shows("The broker's own figures need an account", "Members disagree")
	b.await("!document.body.textContent.includes('gone')")
	b.sawPage("limited")
	b.visit("#/topics/topic-00")
	b.shows("You may not see this")
}

// walkReplicas needs no login. It ends with a node that serves no clients, and then stops.
func walkReplicas(b *browser) (origins []string) {
	t := b.t
	master := newFixture(t, store.Options{})
	master.become(node.SyncMaster, nil)
	newSlave(master, store.Options{})
	b.do(chromedp.Navigate(master.consoleURL() + "#/replicas"))
	b.shows("Sync master", "2 of 2", "Connected")
	b.sawPage("replicas")

	absent := &fixture{t: t}
	absent.config.ReplicaListen = harness.ReserveAddress(t)
	follower := newSlave(absent, store.Options{}, func(f *fixture) { f.config.HTTPListen = harness.ReserveAddress(t) })
	b.do(chromedp.Navigate(follower.consoleURL() + "#/topics"))
	b.shows("This node is following")
	b.visit("#/")
	b.await("document.querySelector('.chart .line') !== null")
	follower.Close()
	must(t, follower.stop())
	b.shows("The broker is unreachable.")
	b.sawPage("unreachable")
	follower.start()
	b.await("!document.body.innerText.includes('unreachable')")
	return []string{master.consoleURL(), follower.consoleURL()}
}

// takeScreenshot makes docs/console.png.
func takeScreenshot(b *browser) {
	f := newFixture(b.t, store.Options{SegmentSize: 256 << 20})
	var running sync.WaitGroup
	defer running.Wait()
	stop := make(chan struct{})
	defer close(stop)
	// Each group has the share of its topic's traffic that it keeps up with.
	for topic, groups := range map[string]map[string]float64{
		"orders":    {"billing": 1, "fraud-check": 0.8, "warehouse": 1},
		"payments":  {"ledger": 1},
		"shipments": {"email": 0},
	} {
		shop, q := f.producer("", ""), client.Queue{Topic: topic}
		shop.sendWith(q, "{}", "")
		for group := range groups {
			shop.do(with(commit(group, 0), "topic", topic))
			if groups[group] > 0 {
				shop.do(consumerOf(group, "10.0.3.7@"+topic, topic, "*"))
			}
		}
		running.Go(func() { shop.trade(q, groups, stop) })
	}
	b.do(chromedp.Navigate(f.consoleURL() + "#/?minutes=1"))
	time.Sleep(63 * time.Second) // The charts fill at their own pace.
	b.save(*consoleScreenshot)
	b.checkLog([]string{f.consoleURL()})
}

// trade sends to a queue at a rate that swells and ebbs, and has the groups consume, until stop.
func (f *fixture) trade(q client.Queue, groups map[string]float64, stop <-chan struct{}) {
	began, phase, entry := time.Now(), float64(len(q.Topic)), batchEntry(0, strings.Repeat("x", 600), "")
	positions, ticker := map[string]int64{}, time.NewTicker(40*time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		seconds := time.Since(began).Seconds()
		count := int(float64(len(groups)) * (45 + 14*math.Sin(seconds/7+phase) + 6*math.Sin(seconds/1.9) + 30*rand.Float64()))
		f.do(with(batchRequest([]byte(strings.Repeat(string(entry), count))), "b", q.Topic))
		if rand.Float64() < 0.5+0.4*math.Sin(seconds/5) {
			f.sendWith(client.Queue{Topic: "reminders"}, "{}", "TIMER_DELAY_SEC=12")
		}
		for group, share := range groups {
			if share > 0 {
				f.do(with(commit(group, 0), "topic", q.Topic, "commitOffset", strconv.FormatInt(positions[group], 10)))
				positions[group] = f.pull(with(q.PullRequest(positions[group], int(share*float64(count)), "*", 0), "consumerGroup", group)).Next
			}
		}
	}
}
