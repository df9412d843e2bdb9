package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// A Mount is the storage under a directory.
type Mount struct {
	FileSystem, Device, Options string
	// SysDir is the whole disk's directory in /sys, or "".
	SysDir string
	// Volatile names what keeps a sync from making anything durable, if something is known to.
	Volatile string
}

// Describe takes a directory that is absolute and has no symbolic links.
func Describe(dir string) (Mount, error) {
	m, err := mountOf(dir)
	return Mount{FileSystem: m.FSType, Device: m.Source, Options: m.VFSOptions, SysDir: diskOf(m), Volatile: volatility(dir, maxLayers)}, err
}

// mountOf returns the mount that holds a path, which is absolute and has no symbolic links.
// Where the kernel lists none, as in a chroot, the result is empty.
func mountOf(path string) (found mountinfo.Info, err error) {
	mounts, err := mountinfo.GetMounts(mountinfo.ParentsFilter(path + "/"))
	id := mountID(path)
	for _, m := range mounts {
		if m.ID == id {
			return *m, nil
		}
		if inside, err := filepath.Rel(m.Mountpoint, path); err == nil && filepath.IsLocal(inside) && len(m.Mountpoint) >= len(found.Mountpoint) {
			found = *m
		}
	}
	return found, err
}

// mountID is -1 before Linux 5.8. Paths alone can mislead, because a later mount may hide a deeper one.
func mountID(path string) int {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &stat) != nil || stat.Mask&unix.STATX_MNT_ID == 0 {
		return -1
	}
	return int(stat.Mnt_id)
}

// diskOf returns the directory in /sys of a mount's whole disk, or "".
func diskOf(m mountinfo.Info) string {
	major, minor := uint32(m.Major), uint32(m.Minor)
	// Btrfs makes up a device number of its own.
	var source unix.Stat_t
	if major == 0 && strings.HasPrefix(m.Source, "/dev/") && unix.Stat(m.Source, &source) == nil {
		major, minor = unix.Major(source.Rdev), unix.Minor(source.Rdev)
	}
	return wholeDisk(fmt.Sprintf("/sys/dev/block/%d:%d", major, minor))
}

// wholeDisk follows a link in /sys to a block device, and goes up from a partition to its disk.
func wholeDisk(link string) string {
	dir, err := filepath.EvalSymlinks(link)
	if err != nil {
		return ""
	}
	if _, err := os.Stat(dir + "/partition"); err == nil {
		return filepath.Dir(dir)
	}
	return dir
}
