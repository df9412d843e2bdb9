package clock_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/uringmq/uringmq/internal/storage/clock"
	"github.com/uringmq/uringmq/internal/storage/clock/clocktest"
)

const days4 = 96 * time.Hour

func TestWhichStepsAreBelieved(t *testing.T) {
	// A step sets the skew, restarts or reboots, lets time pass, and expects the clock to be so far off.
	type step struct {
		skew  time.Duration
		event string
		wait  time.Duration
		off   time.Duration
	}
	for name, steps := range map[string][]step{
		"a small step is followed":     {{30 * time.Second, "", 0, 30 * time.Second}, {0, "", 0, 0}},
		"a moment ahead, and behind":   {{days4, "", time.Minute, 0}, {-days4, "", time.Minute, 0}, {0, "", 0, 0}},
		"one start ahead":              {{days4, "restart", time.Minute, 0}, {0, "restart", 0, 0}},
		"one boot behind":              {{-days4, "reboot", time.Minute, 0}, {0, "", 0, 0}},
		"one boot ahead":               {{days4, "reboot", time.Hour, days4}, {0, "", 0, 0}},
		"two boots ahead":              {{days4, "reboot", 0, days4}, {days4, "reboot", 0, days4}, {0, "reboot", 0, 0}},
		"a lasting step, then undone":  {{days4, "", clock.Stepout, days4}, {0, "", 0, 0}},
		"a lasting step back":          {{-days4, "", clock.Stepout - time.Second, 0}, {-days4, "restart", time.Second, -days4}},
		"a confirmed step is the norm": {{days4, "reboot", 25 * time.Hour, days4}, {0, "", time.Minute, days4}, {0, "", clock.Stepout, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				host := clocktest.New()
				c, passed := clock.Start(host, nil), time.Duration(0)
				for i, s := range steps {
					saved := c.Tick()
					host.Skew(s.skew)
					if s.event == "reboot" {
						host.Reboot()
					}
					if s.event != "" {
						c = clock.Start(host, &saved)
					}
					c.Tick()
					host.Pass(s.wait)
					passed += s.wait
					if elapsed, off := c.Tick().Elapsed, c.Now().Sub(host.True()); elapsed != passed || off != s.off {
						t.Fatalf("step %d: %v of %v have elapsed, and the clock is off by %v", i, elapsed, passed, off)
					}
				}
			})
		})
	}
}

func TestAJumpNeverShowsBetweenTicks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := clocktest.New()
		c := clock.Start(host, nil)
		host.Skew(days4)
		if !c.Now().Equal(host.True()) {
			t.Errorf("got %v", c.Now())
		}
	})
}

func TestOnlyTheSameBootProvesDowntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := clocktest.New()
		saved := clock.Start(host, nil).Tick()
		host.Pass(time.Hour)
		restarted := clock.Start(host, &saved).Tick()
		host.Reboot()
		if rebooted := clock.Start(host, &saved).Tick(); restarted.Elapsed != time.Hour || rebooted.Elapsed != 0 {
			t.Errorf("got %v and %v", restarted.Elapsed, rebooted.Elapsed)
		}
	})
}

func TestTheSystemsClocksAgree(t *testing.T) {
	c := clock.Start(clock.System, nil)
	before, now, after := time.Now(), c.Now(), time.Now()
	if now.Before(before) || now.After(after) || clock.System.BootID() == "" || clock.System.Uptime() <= 0 {
		t.Errorf("got %v between %v and %v, in boot %q", now, before, after, clock.System.BootID())
	}
}
