package wait

import "errors"

// ErrWouldBlock is the result of a call that was told not to wait, and would have to.
var ErrWouldBlock = errors.New("the call would have to wait")
