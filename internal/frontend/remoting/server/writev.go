package server

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A vectorWrite is the arguments and the result of one writev. They are pooled, so that the call allocates nothing.
type vectorWrite struct {
	vectors []unix.Iovec
	sent    int
	// call is run as a function value, which is made only once.
	call func(fd uintptr)
}

var vectorWrites = sync.Pool{New: func() any {
	v := new(vectorWrite)
	v.call = v.run
	return v
}}

func (v *vectorWrite) run(fd uintptr) {
	// The call does not wait, but takes long enough for the runtime to hand its processor to another thread if it knew of it.
	sent, _, errno := unix.RawSyscall(unix.SYS_WRITEV, fd, uintptr(unsafe.Pointer(unsafe.SliceData(v.vectors))), uintptr(len(v.vectors)))
	if errno == 0 {
		v.sent = int(sent)
	}
}

// writev returns how much a socket takes without waiting, whatever its deadline. It leaves an error for the next write to find.
func writev(socket *descriptor, views [][]byte) (sent int) {
	v := vectorWrites.Get().(*vectorWrite)
	for _, view := range views {
		vector := unix.Iovec{Base: unsafe.SliceData(view)}
		vector.SetLen(len(view))
		v.vectors = append(v.vectors, vector)
	}
	_ = socket.Control(v.call)
	sent = v.sent
	clear(v.vectors)
	v.vectors, v.sent = v.vectors[:0], 0
	vectorWrites.Put(v)
	return sent
}
