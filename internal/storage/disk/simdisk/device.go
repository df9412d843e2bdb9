// Package simdisk is a simulated device, as harsh as the contract of package
// disk allows. At a power cut it keeps a random subset of the unsynced sectors
// and directory changes. It reorders, shortens and stalls I/O, and fails any call.
// A direct write is lost in a page that a buffered write is filling at the same time.
//
// What happens to a call depends only on the seed, the call and the time. Under
// testing/synctest, where calls are ordered by their simulated latencies, a
// seed therefore replays the same run.
package simdisk

import (
	"cmp"
	"errors"
	"hash/fnv"
	"io/fs"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// ErrDead is what every call of a crashed process returns.
var ErrDead = errors.New("simulated crash")

// A Call is one request to the device.
type Call struct{ Op, Path string }

// Faults say how the device misbehaves. The zero value is a perfect, instant device.
type Faults struct {
	// Latency is the most that a call normally takes.
	Latency time.Duration
	// Stall is the chance that a queued write or sync takes up to StallTime more.
	Stall     float64
	StallTime time.Duration
	// Transient is the chance that queued I/O is short, or gets EINTR or EAGAIN.
	Transient float64
	// Error is the chance that any call fails, with EIO, ENOSPC, EINTR or EAGAIN.
	Error float64
	// Full fails all that needs more space. Writes in place still succeed.
	Full bool
	// Hook sees each call first, and may block. An error from it fails the call.
	Hook func(Call) error
}

// Counts are the faults that have been injected so far.
type Counts struct {
	Errors, FailedSyncs, Stalls, Transients, StalledNow int
	// Of the writes to one file, Overlapped began beside another, and Reordered ended before an earlier one.
	// Mixed are direct ones that cover a part of the buffered one before them, or the reverse.
	Overlapped, Reordered, Mixed int
}

// A Device holds a tree of files across crashes.
type Device struct {
	seed uint64

	mu      sync.Mutex
	root    *inode
	faults  Faults
	counts  Counts
	trace   uint64
	current *Process
}

// New returns a device with an empty root directory.
func New(seed uint64) *Device { return &Device{seed: seed, root: newDirectory()} }

// SetFaults takes effect from the next call on.
func (d *Device) SetFaults(faults Faults) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults = faults
}

// Counts returns the faults so far.
func (d *Device) Counts() Counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counts
}

// Trace is a hash of all the calls so far, by which two runs can be compared.
func (d *Device) Trace() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.trace
}

// A Process is one program's access to the device, until it crashes. It is a disk.FS.
type Process struct {
	device *Device
	dead   bool
	// callsLeft counts down to a planned crash.
	callsLeft int
	onCrash   func(Call)
}

// Boot starts a process, and kills the one before it.
func (d *Device) Boot() *Process {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current != nil {
		d.current.dead = true
	}
	d.current = &Process{device: d}
	return d.current
}

// Disk returns a disk for one store.
func (p *Process) Disk() *disk.Disk {
	d, _ := disk.New(p, "simulated") // only a driver can fail, and these cannot
	return d
}

// KillAfter plans a kill -9 in the middle of a later call, or with 0 cancels it.
// OnCrash runs in the goroutine that made the call.
func (p *Process) KillAfter(calls int, onCrash func(Call)) {
	p.device.mu.Lock()
	defer p.device.mu.Unlock()
	p.callsLeft, p.onCrash = calls, onCrash
	if calls == 0 {
		p.onCrash = nil
	}
}

// Kill is kill -9: what the process wrote stays, synced or not.
func (p *Process) Kill() {
	p.device.mu.Lock()
	defer p.device.mu.Unlock()
	p.dead = true
}

// Dead reports whether the process has been killed.
func (p *Process) Dead() bool {
	p.device.mu.Lock()
	defer p.device.mu.Unlock()
	return p.dead
}

// PowerCut kills the process and loses a random part of all that is not synced.
func (d *Device) PowerCut() { d.cutPower(newCut) }

// WorstPowerCut is a PowerCut that loses all that is not synced.
func (d *Device) WorstPowerCut() {
	d.cutPower(func(random *rand.Rand) *cut { return &cut{Rand: random, survivors: map[*inode]*inode{}} })
}

func (d *Device) cutPower(newCut func(*rand.Rand) *cut) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current != nil {
		d.current.dead = true
	}
	random := d.random(Call{Op: "power cut"}, d.trace)
	d.root = newCut(random).survivor(d.root)
}

func (d *Device) random(call Call, salt uint64) *rand.Rand {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(call.Op + call.Path)) // it never fails
	return rand.New(rand.NewPCG(d.seed^hash.Sum64(), uint64(time.Now().UnixNano())*0x9E3779B97F4A7C15+salt))
}

// An outcome is what becomes of one call.
type outcome struct {
	*rand.Rand
	// err is set if the call fails. It may then have happened in part, or in full.
	err  error
	full bool
}

// happens reports whether a step that is all or nothing takes place.
func (o outcome) happens() bool { return o.err == nil || o.IntN(2) == 0 }

// do lets a call's time pass, draws its outcome, and runs effect under the device's lock.
func (p *Process) do(call Call, effect func(outcome) error) error { return p.doAt(call, 0, effect) }

// doAt is do for calls that may begin at one instant, at different offsets. With equal latencies the runtime would order them.
func (p *Process) doAt(call Call, offset int64, effect func(outcome) error) error {
	d := p.device
	d.mu.Lock()
	faults := d.faults
	d.mu.Unlock()
	o := outcome{Rand: d.random(call, uint64(offset)), full: faults.Full}
	if faults.Latency > 0 {
		time.Sleep(1 + time.Duration(o.Int64N(int64(faults.Latency))))
	}
	if faults.Hook != nil {
		o.err = faults.Hook(call)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if p.dead {
		return &fs.PathError{Op: call.Op, Path: call.Path, Err: ErrDead}
	}
	d.trace = d.trace*31 + o.Uint64()
	// Reads outnumber all else, and a crash in one is the least interesting.
	if call.Op != "read" && call.Op != "prefault" || o.IntN(8) == 0 {
		p.callsLeft--
	}
	if p.callsLeft == 0 && p.onCrash != nil {
		p.dead, o.err = true, ErrDead
		p.onCrash(call)
	} else if o.Float64() < faults.Error {
		d.counts.Errors++
		o.err = []error{syscall.EIO, syscall.EIO, syscall.ENOSPC, syscall.ENOSPC, syscall.EINTR, syscall.EAGAIN}[o.IntN(6)]
	}
	if err := cmp.Or(o.err, effect(o)); err != nil {
		return &fs.PathError{Op: call.Op, Path: call.Path, Err: err}
	}
	return nil
}
