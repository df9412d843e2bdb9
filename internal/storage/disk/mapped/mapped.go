// Package mapped shares a bounded number of file mappings among readers, and
// turns the faults that a mapping can raise into errors.
package mapped

import (
	"errors"
	"runtime/debug"
)

// ErrFault means that a mapped file was cut short or could not be read.
var ErrFault = errors.New("a mapped file could not be read")

// Guard runs read, and returns ErrFault where the process would die of SIGBUS.
func Guard(read func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover(); r.(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrFault
		default:
			panic(r)
		}
	}()
	read()
	return nil
}
