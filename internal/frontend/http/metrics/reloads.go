package metrics

import "time"

// Reloads say what has come of a node's SIGHUPs.
type Reloads struct {
	// Loaded is the time of the start, or of the last reload that has worked.
	Loaded     time.Time
	LastFailed bool
	// AwaitingRestart counts the settings that the file has changed, and that only a restart can.
	AwaitingRestart int
}

func (p *page) addReloads(r Reloads) {
	p.gauge("uringmq_reload_failed", "1 if the last SIGHUP has changed nothing, because of a bad file.").add(oneIf(r.LastFailed), p.common)
	p.gauge("uringmq_reload_success_timestamp_seconds", "When the settings were last loaded, by the start or by a SIGHUP.").add(r.Loaded.Unix(), p.common)
	p.gauge("uringmq_settings_awaiting_restart", "Settings that have changed in the reloaded file, and need a restart.").add(int64(r.AwaitingRestart), p.common)
}
