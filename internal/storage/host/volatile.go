// Package host finds out whether the storage under a directory makes synced data durable.
package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/segment"
)

// ErrVolatile means that a directory is on storage where a sync makes nothing durable.
var ErrVolatile = errors.New("a sync makes nothing durable")

// WriteThrough is the kernel's name for a device whose cache needs no flush.
const WriteThrough = "write through"

// maxLayers bounds the way down through overlays, loop devices and device mappers.
const maxLayers = 8

// CheckDurable returns ErrVolatile, with the cause, if a store in dir is known not to
// outlast a power cut. The directory need not exist. What cannot be found out counts as durable.
func CheckDurable(dir string) error {
	// The log's directory may be a link or a mount of its own.
	if cause := cmp.Or(volatility(dir, maxLayers), volatility(filepath.Join(dir, segment.DirName), maxLayers)); cause != "" {
		return fmt.Errorf("%w in %q, which is on %s", ErrVolatile, dir, cause)
	}
	return nil
}

// volatility names what makes a sync of path worthless, or returns "".
func volatility(path string, layers int) string {
	path = nearestExisting(path)
	var space unix.Statfs_t
	if layers == 0 || unix.Statfs(path, &space) != nil {
		return ""
	}
	switch uint32(space.Type) {
	case unix.TMPFS_MAGIC:
		return "tmpfs"
	case unix.RAMFS_MAGIC:
		return "ramfs"
	}
	m, _ := mountOf(path) // a sandbox may lack /proc
	device := diskOf(m)
	if option := syncDisablingOption(m.VFSOptions, attribute(device, "queue/write_cache")); option != "" {
		return fmt.Sprintf("%s mounted with %s", m.FSType, option)
	}
	if uint32(space.Type) != unix.OVERLAYFS_SUPER_MAGIC {
		return deviceVolatility(device, layers-1)
	}
	if cause := upperVolatility(path, m, &space, layers-1); cause != "" {
		return "an overlay whose upper layer is on " + cause
	}
	return ""
}

// nearestExisting resolves path or, if that does not exist, the directory in which it would be made.
func nearestExisting(path string) string {
	for {
		// Links are resolved first, since the working directory's name may lead through one.
		resolved, err := filepath.EvalSymlinks(path)
		if errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
			path = filepath.Dir(path)
			continue
		}
		if err != nil || filepath.IsAbs(resolved) {
			return resolved
		}
		workDir, _ := unix.Getwd() // without it, the relative path will do
		return filepath.Join(workDir, resolved)
	}
}

// syncDisablingOption finds the mount option that keeps a sync from reaching stable storage.
func syncDisablingOption(options, writeCache string) string {
	for option := range strings.SplitSeq(options, ",") {
		switch option {
		case "volatile", "fsync=volatile", "nostrictsync": // of overlays, and of SMB
			return option
		case "nobarrier", "barrier=0", "barrier=none":
			if writeCache != WriteThrough { // such a device is sent no flushes in any case
				return option
			}
		}
	}
	return ""
}

// upperVolatility judges the layer that takes an overlay's writes. Space is the overlay's, which is that layer's.
func upperVolatility(path string, m mountinfo.Info, space *unix.Statfs_t, layers int) string {
	// In a container the layer's path is the host's, and here leads nowhere or elsewhere.
	var upperSpace unix.Statfs_t
	upper := upperDir(m.VFSOptions)
	if filepath.IsAbs(upper) && unix.Statfs(upper, &upperSpace) == nil && upperSpace.Blocks == space.Blocks && upperSpace.Type != space.Type {
		return volatility(upper, layers)
	}
	// A new directory is the upper layer's own, and its size gives the file system away.
	const emptyOnTmpfs = 40 // two entries of 20 bytes
	probe, err := os.MkdirTemp(path, ".probe-*")
	if err != nil {
		return ""
	}
	var stat unix.Stat_t
	err = errors.Join(unix.Stat(probe, &stat), os.Remove(probe))
	switch {
	case err != nil || stat.Blocks != 0:
	case stat.Size == emptyOnTmpfs:
		return "tmpfs"
	case stat.Size == 0 && space.Blocks == 0:
		return "ramfs"
	}
	return ""
}

var octalEscape = regexp.MustCompile(`\\[0-3][0-7]{2}`)

func upperDir(options string) string {
	for option := range strings.SplitSeq(options, ",") {
		if dir, ok := strings.CutPrefix(option, "upperdir="); ok {
			return octalEscape.ReplaceAllStringFunc(dir, func(escape string) string {
				code, _ := strconv.ParseUint(escape[1:], 8, 8) // the pattern allows nothing else
				return string([]byte{byte(code)})
			})
		}
	}
	return ""
}

var ramDisk = regexp.MustCompile(`^z?ram\d+$`)

// deviceVolatility is volatility for a disk's directory in /sys.
func deviceVolatility(device string, layers int) string {
	if device == "" || layers == 0 {
		return ""
	}
	if name := filepath.Base(device); ramDisk.MatchString(name) {
		return "the RAM disk " + name
	}
	file := attribute(device, "loop/backing_file")
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
		if cause := volatility(file, layers); cause != "" {
			return "a loop device whose file is on " + cause
		}
	}
	// A mirror or a cache may be durable with only some of its members.
	members, _ := filepath.Glob(device + "/slaves/*") // it fails only for a bad pattern
	var causes []string
	for _, member := range members {
		causes = append(causes, deviceVolatility(wholeDisk(member), layers-1))
	}
	if len(causes) == 0 || slices.Contains(causes, "") {
		return ""
	}
	return causes[0]
}

// attribute reads one of a disk's files in /sys. It is empty if there is none.
func attribute(device, name string) string {
	if device == "" {
		return ""
	}
	data, _ := os.ReadFile(filepath.Join(device, name))
	return strings.TrimSpace(string(data))
}
