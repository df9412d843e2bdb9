package report

import "fmt"

// isVolatile is false with a target, whose disk is unknown.
func (r *Report) isVolatile() bool { return r.Target == "" && r.Host.Volatile != "" }

func (r *Report) volatileWarning(file string) []string {
	if !r.isVolatile() {
		return nil
	}
	return []string{fmt.Sprintf("Warning about %s: a sync makes nothing durable on %s.", file, r.Host.Volatile)}
}
