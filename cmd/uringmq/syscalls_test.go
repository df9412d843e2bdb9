package main

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// unixCall matches a call of package unix, or a system call's number.
	unixCall = regexp.MustCompile(`\bunix\.(?:SYS_(\w+)|([A-Z][a-z]\w*)\()|\bos\.(Symlink|Readlink|Link|Chmod|Chown)\(`)
	// notCalls are functions of package unix that name no system call.
	notCalls = strings.Fields("byteslicetostring errno major minor nsectotimespec rawsyscall syscall syscall6")
	// typedCall matches the calls that package unix wraps once for each type of argument.
	typedCall = regexp.MustCompile(`^([gs]etsockopt|ioctl)`)
	// kernelNames are those that differ from Go's.
	kernelNames = map[string]string{
		"access": "faccessat", "chmod": "fchmodat", "chown": "fchownat", "clockgettime": "clock_gettime", "fadvise": "fadvise64",
		"fcntlflock": "fcntl", "getrlimit": "prlimit64", "getwd": "getcwd", "link": "linkat", "open": "openat", "prctlretint": "prctl",
		"pread": "pread64", "pwrite": "pwrite64", "readlink": "readlinkat", "stat": "newfstatat", "symlink": "symlinkat",
		"syncfilerange": "sync_file_range", "poll": "ppoll", "fcntlint": "fcntl", "eventfd": "eventfd2",
	}
	// systemService is the part of systemd's set of that name that is needed: see `systemd-analyze syscall-filter`.
	systemService = strings.Fields(`clock_gettime close faccessat fadvise64 fallocate fchmodat fchownat fcntl fdatasync flock fstat fstatfs
		fsync getcwd getsockopt linkat madvise mmap munmap nanosleep newfstatat openat prctl pread64 prlimit64 pwrite64 pwritev2 readlinkat
		eventfd2 ioctl kill ppoll recvfrom setsockopt shutdown statfs statx symlinkat sync_file_range syncfs uname write writev`)
)

// A call that a filter denies often fails quietly, and only makes the broker slower.
func TestTheShippedFiltersAllowEverySystemCall(t *testing.T) {
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		must(t, err)
		return data
	}
	var profile struct{ Syscalls []struct{ Names []string } }
	must(t, json.Unmarshal(read("../../deploy/seccomp.json"), &profile))
	var inProfile []string
	for _, group := range profile.Syscalls {
		inProfile = append(inProfile, group.Names...)
	}
	filter := regexp.MustCompile(`(?m)^SystemCallFilter=@system-service (.*)$`).FindSubmatch(read("../../deploy/uringmq.service"))
	inUnit := slices.Concat(systemService, strings.Fields(string(filter[1])))

	found := 0
	must(t, filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == "peers" || entry.Name() == "harness") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		for _, match := range unixCall.FindAllStringSubmatch(string(read(path)), -1) {
			name := strings.ToLower(cmp.Or(match[1:]...))
			if slices.Contains(notCalls, name) {
				continue
			}
			found++
			name = cmp.Or(typedCall.FindString(name), name)
			if name = cmp.Or(kernelNames[name], name); !slices.Contains(inProfile, name) || !slices.Contains(inUnit, name) {
				t.Errorf("%s calls %s, which seccomp.json or the unit may deny", path, name)
			}
		}
		return nil
	}))
	if found == 0 {
		t.Error("no call was found")
	}
}
