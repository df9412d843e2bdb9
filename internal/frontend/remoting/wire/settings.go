package wire

import "time"

// Settings is the body of the response to GetSettings.
type Settings struct {
	Settings []Setting `json:"settings"`
	// LastReload is nil until the first SIGHUP.
	LastReload *Reload `json:"last_reload,omitempty"`
}

// A Setting is the value that one flag of serve has in a running node.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// SetBy is empty for a default.
	SetBy      string `json:"set_by,omitempty"`
	Reloadable bool   `json:"reloadable,omitempty"`
	// Hides names the keys of the file that have no effect, because a flag or a variable wins.
	Hides string `json:"hides,omitempty"`
	// AfterRestart is set if the file has asked for another value since the start.
	AfterRestart *string `json:"after_restart,omitempty"`
}

// A Reload is the outcome of a SIGHUP.
type Reload struct {
	Time time.Time `json:"time"`
	// Error is why nothing has changed.
	Error string `json:"error,omitempty"`
}

// The values of the field "action" of DrainBroker. Each responds with a report.
const (
	DrainStart  = "start"
	DrainStatus = "status"
	DrainUndo   = "undo"
)
