package stats

// A Refusal is an error that /metrics counts under a cause.
type Refusal struct {
	error
	Cause string
}

// Because gives an error a cause, which must be a constant.
func Because(cause string, err error) error { return &Refusal{err, cause} }

func (r *Refusal) Unwrap() error { return r.error }
