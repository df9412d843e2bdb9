package budget

// IsReserved is IsOverflow.
//
//go:fix inline
func (r *Reservation) IsReserved() bool { return r.IsOverflow() }
