package wait

// A Signal wakes one goroutine. Raising it never blocks, and raises that
// arrive while the goroutine is busy count as one.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise makes the next receive from s succeed.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
