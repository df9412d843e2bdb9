// Package disk is the one seam between the store and storage. Everything above
// it reaches files through an FS, so the same code runs on io_uring, on plain
// system calls and on a simulated device.
//
// The contract is as weak as Linux's. A file's contents are durable only after an
// fsync or a durable write, and its name only after an fsync of its directory. A power
// cut keeps any part of the rest, sector by sector. A failed fsync may have dropped data.
// Direct and buffered writes may share a file, but a page is undefined if both kinds are in flight in it at once.
package disk

import (
	"errors"
	"io"
	"runtime"
	"slices"
	"syscall"
)

// BlockSize aligns the offset, length and memory of all direct I/O.
const BlockSize = 4096

// ErrLocked means that another process holds a lock.
var ErrLocked = errors.New("in use by another process")

// OpenMode says how a file is opened. The zero value is read-only.
type OpenMode uint8

// The bits of an OpenMode.
const (
	Writable OpenMode = 1 << iota
	// Create makes the file, or empties it if it exists.
	Create
	// Direct bypasses the page cache, on backends that do.
	Direct
)

// FS is a file system. Changes to a directory are durable only after SyncDir.
type FS interface {
	Open(path string, mode OpenMode) (File, error)
	// List returns the names in dir, sorted.
	List(dir string) ([]string, error)
	MkdirAll(dir string) error
	Rename(from, to string) error
	RemoveAll(path string) error
	SyncDir(dir string) error
	// SyncAll makes everything on the file system that holds dir durable.
	SyncAll(dir string) error
	// Lock excludes other processes from path until the result is closed. It
	// allows a process that was just killed a moment to finish its I/O.
	Lock(path string) (io.Closer, error)
	NewDriver(depth int) (Driver, error)
}

// File is an open file. Its contents are durable only after Sync.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Name() string
	Size() (int64, error)
	Sync() error
	// WriteOut hands a range of the page cache to the device. It makes nothing durable,
	// but keeps a later Sync from writing it all in one burst that would hold up commits.
	WriteOut(offset, length int64) error
	// Allocate grows the file to size and reserves the space.
	Allocate(size int64) error
	Truncate(size int64) error
	// Lock is FS.Lock for as long as this file is open or has I/O in flight.
	Lock() error
	// DropCache evicts the file's clean pages, so that reads reach the device.
	DropCache() error
	// Map maps length bytes read-only. The mapping outlives the File.
	Map(length int) (Region, error)
}

// A Region is a mapped file. Touching it can fault; see package mapped.
type Region interface {
	io.Closer
	Bytes() []byte
	// Prefault reads a range in, so that no page fault stalls a Go processor.
	Prefault(offset, length int) error
	// ReadAhead starts reading a range in, without waiting.
	ReadAhead(offset, length int)
	// Resident reports whether all of a range is in memory.
	Resident(offset, length int) bool
	// UseHugePages has a fault read the huge page around it and nothing more, where the kernel can.
	UseHugePages()
}

// IsFull reports whether err means that the file system or a quota is full.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// IsShortage reports whether err means that descriptors or kernel memory have run out.
func IsShortage(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

// readQueues bounds the batches of reads in flight. Each queue may take two descriptors.
var readQueues = min(max(runtime.GOMAXPROCS(0)/2, 4), 16)

const (
	readDepth  = 64
	writeDepth = 4
	// syncDepth spares fsyncs the ring, which hands each to another thread and so only delays it.
	syncDepth = 1
)

// A Disk is an FS with the I/O queues of one store. Reads have queues of their
// own, so that a commit never waits behind them.
type Disk struct {
	FS
	// These queues are each for one goroutine at a time. MoreWrites is for a second write in flight.
	Writes, MoreWrites, Syncs *Queue

	backend Backend
	reads   chan *Queue
	all     []*Queue
}

// New sets up all the queues at once, so that none can fail for lack of resources later.
func New(fs FS, backend Backend) (*Disk, error) {
	d := &Disk{FS: fs, backend: backend, reads: make(chan *Queue, readQueues)}
	for _, depth := range append([]int{writeDepth, writeDepth, syncDepth}, slices.Repeat([]int{readDepth}, readQueues)...) {
		driver, err := fs.NewDriver(depth)
		if err != nil {
			return nil, errors.Join(err, d.Close())
		}
		d.all = append(d.all, &Queue{driver: driver, depth: depth})
	}
	d.Writes, d.MoreWrites, d.Syncs = d.all[0], d.all[1], d.all[2]
	for _, q := range d.all[3:] {
		d.reads <- q
	}
	return d, nil
}

// Backend says how the disk does its I/O.
func (d *Disk) Backend() Backend { return d.backend }

// ReadBatch performs reads of one file together. It opens the file only once
// it has a queue, which bounds the descriptors that readers hold.
func (d *Disk) ReadBatch(path string, reads []Op) error {
	q := <-d.reads
	defer func() { d.reads <- q }()
	file, err := d.Open(path, Direct)
	if err != nil {
		return err
	}
	for i := range reads {
		reads[i].Kind, reads[i].File = Read, file
	}
	return errors.Join(q.Do(reads), file.Close())
}

// Close frees the queues. No I/O may be in progress.
func (d *Disk) Close() error {
	var err error
	for _, q := range d.all {
		err = errors.Join(err, q.driver.Close())
	}
	return err
}
