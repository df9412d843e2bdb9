package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const writtenFileSize = 1 << 30

// A fileState matters because the first write of a block also changes the file system's metadata.
type fileState string

const (
	// fresh is allocated, and never written.
	fresh   fileState = "fresh"
	written fileState = "written"
)

// A pattern is the disk's work under a load, without a broker. All use O_DIRECT.
type pattern struct {
	title  string
	args   []string
	states []fileState
	// perWrite says that each message needs a write of its own.
	perWrite bool
}

var (
	smallDurableWrites = &pattern{
		title: "4 KiB writes with O_DSYNC, one at a time", states: []fileState{fresh, written}, perWrite: true,
		args: []string{"--rw=write", "--bs=4k", "--sync=dsync", "--iodepth=1"},
	}
	durableWrites = &pattern{
		title: "1 MiB writes with O_DSYNC, 4 at a time", states: []fileState{fresh, written},
		args: []string{"--rw=write", "--bs=1M", "--sync=dsync", "--iodepth=4"},
	}
	rarelySyncedWrites = &pattern{
		title: "1 MiB writes, 4 at a time, with a sync every 128 MiB", states: []fileState{fresh, written},
		args: []string{"--rw=write", "--bs=1M", "--fdatasync=128", "--end_fsync=1", "--iodepth=4"},
	}
	sequentialReads = &pattern{
		title: "1 MiB sequential reads, 4 at a time", states: []fileState{written},
		args: []string{"--rw=read", "--bs=1M", "--iodepth=4"},
	}
)

// A diskSample is what one run of fio measured.
type diskSample struct {
	BytesPerSec float64 `json:"bw_bytes"`
	IOPS        float64 `json:"iops"`
}

// limit is the rate of a load's messages that would use all of the disk.
func (d diskSample) limit(l load) float64 {
	if limitOf(l).perWrite {
		return d.IOPS
	}
	return d.BytesPerSec / float64(l.Size+recordOverhead)
}

// fio runs in a folder that holds one file for each state, named after it.
type fio struct {
	dir       string
	freshSize int64
}

func (f fio) prepare(ctx context.Context) error {
	_, err := f.run(ctx, written, "--rw=write", "--bs=1M", "--iodepth=4", "--end_fsync=1", "--size="+strconv.Itoa(writtenFileSize))
	return err
}

func (f fio) measure(ctx context.Context, p *pattern, state fileState, duration time.Duration) (diskSample, error) {
	args := append(slices.Clone(p.args), fmt.Sprintf("--runtime=%dms", duration.Milliseconds()))
	if state == written {
		return f.run(ctx, state, append(args, "--time_based")...)
	}
	// The run ends at the file's end, since a second pass would find it written.
	file, err := os.Create(filepath.Join(f.dir, string(fresh)))
	if err != nil {
		return diskSample{}, err
	}
	var result diskSample
	err = errors.Join(os.NewSyscallError("fallocate", syscall.Fallocate(int(file.Fd()), 0, 0, f.freshSize)), file.Sync(), file.Close())
	if err == nil {
		result, err = f.run(ctx, state, args...)
	}
	return result, errors.Join(err, os.Remove(file.Name()))
}

func (f fio) run(ctx context.Context, state fileState, args ...string) (diskSample, error) {
	// With --thread there is one process to end.
	common := []string{"--output-format=json", "--name=peers", "--thread", "--filename=" + string(state), "--direct=1", "--ioengine=io_uring"}
	text, err := output(command(ctx, f.dir, "fio", append(common, args...)...))
	if err != nil {
		return diskSample{}, err
	}
	return parseFio(text)
}

func parseFio(text []byte) (diskSample, error) {
	var report struct {
		Jobs []struct {
			Error       syscall.Errno
			Read, Write diskSample
		}
	}
	// Notes may come before the JSON.
	if err := json.Unmarshal(text[max(0, bytes.IndexByte(text, '{')):], &report); err != nil {
		return diskSample{}, fmt.Errorf("read fio's output: %w", err)
	}
	if len(report.Jobs) != 1 {
		return diskSample{}, fmt.Errorf("fio reported %d jobs instead of one", len(report.Jobs))
	}
	switch job := report.Jobs[0]; {
	case job.Error != 0:
		return diskSample{}, fmt.Errorf("fio: %w", job.Error)
	case job.Write.BytesPerSec > 0:
		return job.Write, nil
	case job.Read.BytesPerSec > 0:
		return job.Read, nil
	}
	return diskSample{}, errors.New("fio moved no data")
}
