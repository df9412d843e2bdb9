package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
)

// OpKind is what an Op does.
type OpKind uint8

// The kinds of Op.
const (
	Read OpKind = iota
	Write
	// WriteDurable is a write that completes only once its own bytes are durable.
	WriteDurable
	// Sync makes the file's completed writes durable.
	Sync
)

func (k OpKind) String() string { return [...]string{"read", "write", "write", "sync"}[k] }

// An Op is one I/O operation. After a short transfer, Record advances Buf and Offset.
type Op struct {
	Kind   OpKind
	File   File
	Buf    []byte
	Offset int64

	// interruptions counts the attempts in a row that have transferred nothing.
	interruptions int
}

// A Result is the raw outcome of one attempt at an Op.
type Result struct {
	Tag int
	N   int
	Err error
}

// A Driver attempts operations, in any order. An attempt may be short or interrupted.
type Driver interface {
	io.Closer
	// Add queues op. The caller keeps within the driver's depth.
	Add(op Op, tag int) error
	// Start begins the queued operations, if the driver can without blocking.
	Start() error
	// Finish waits for all the operations and appends their results.
	Finish(results []Result) ([]Result, error)
}

// maxInterruptions bounds the attempts in a row that transfer nothing.
const maxInterruptions = 100

// A Queue drives operations to their end, through short transfers and interruptions.
type Queue struct {
	driver  Driver
	depth   int
	ops     []Op
	added   int
	results []Result
	err     error
}

// Start begins ops. They and their buffers belong to the queue until Wait returns.
func (q *Queue) Start(ops []Op) {
	q.begin(ops)
	q.err = cmp.Or(q.err, q.driver.Start())
}

// Do performs ops and waits for them.
func (q *Queue) Do(ops []Op) error {
	q.begin(ops)
	return q.Wait()
}

func (q *Queue) begin(ops []Op) {
	q.ops, q.added, q.err = ops, 0, nil
	q.fill(q.depth)
}

// fill hands the driver up to room new operations, and returns how many.
func (q *Queue) fill(room int) int {
	n := min(room, len(q.ops)-q.added)
	for range n {
		q.add(q.added)
		q.added++
	}
	return n
}

func (q *Queue) add(i int) { q.err = cmp.Or(q.err, q.driver.Add(q.ops[i], i)) }

// Wait returns the first failure, once the kernel holds none of the buffers.
func (q *Queue) Wait() error {
	for {
		var err error
		if q.results, err = q.driver.Finish(q.results[:0]); err != nil {
			return err
		}
		active := 0
		for _, r := range q.results {
			if q.err != nil {
				continue
			}
			var again bool
			again, q.err = q.ops[r.Tag].Record(r)
			if again {
				q.add(r.Tag)
				active++
			}
		}
		if q.err == nil {
			active += q.fill(q.depth - active)
		}
		if active == 0 {
			q.ops = nil
			return q.err
		}
	}
}

// Record accounts for one attempt. It reports whether the operation needs another, or else its outcome.
func (op *Op) Record(r Result) (again bool, err error) {
	switch err = r.Err; {
	case err == nil && (op.Kind == Sync || r.N == len(op.Buf)):
		return false, nil
	case err == nil && r.N > 0:
		op.Buf, op.Offset, op.interruptions = op.Buf[r.N:], op.Offset+int64(r.N), 0
		return true, nil
	case err == nil && op.Kind == Read:
		err = io.ErrUnexpectedEOF
	case err == nil:
		err = io.ErrShortWrite
	case op.interruptions < maxInterruptions && interrupted(err):
		op.interruptions++
		return true, nil
	}
	err = &fs.PathError{Op: op.Kind.String(), Path: op.File.Name(), Err: err}
	if op.Kind == Read {
		err = fmt.Errorf("%w (%d bytes at offset %d)", err, len(op.Buf), op.Offset)
	}
	return false, err
}

// interrupted is true of the errors that do not come from the device, after which a retry is safe.
func interrupted(err error) bool {
	return errors.Is(err, syscall.EINTR) || errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ECANCELED)
}
