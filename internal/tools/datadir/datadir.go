// Package datadir prepares the directory of a store before a command opens it.
package datadir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/host"
)

// CheckDurable refuses a directory that a power cut would empty, unless that is allowed.
func CheckDurable(dir string, allow bool) error {
	if allow {
		return nil
	}
	if err := host.CheckDurable(dir); err != nil {
		return fmt.Errorf("%w: name a directory on a disk, or give --allow-volatile to accept that a power cut can lose every message", err)
	}
	return nil
}

// WarnIfVolatile logs a warning if a power cut would empty dir.
func WarnIfVolatile(dir string, logger *slog.Logger) {
	if err := host.CheckDurable(dir); err != nil {
		logger.Warn("a power cut can lose every message of this store", "cause", err)
	}
}

// A Layout says where a store is to be.
type Layout struct {
	Dir string
	// IsDefault means that the user did not name Dir.
	IsDefault bool
	// LogDir is where the log is to be, if that is not in Dir.
	LogDir        string
	AllowVolatile bool
}

// Prepare checks the layout, and makes the links by which every command finds the store and its log in Dir.
// A dry run changes nothing.
func (l Layout) Prepare(dryRun bool, logger *slog.Logger) error {
	if err := l.prepareDir(dryRun, logger); err != nil {
		return err
	}
	if l.LogDir != "" {
		if err := l.linkLog(dryRun); err != nil {
			return fmt.Errorf("cannot keep the log in %q (--commitlog-dir): %w", l.LogDir, err)
		}
	}
	return ClaimLog(l.Dir, dryRun)
}

// prepareDir checks that the store will be durable. If the default directory would be volatile, it becomes a link to a durable one.
func (l Layout) prepareDir(dryRun bool, logger *slog.Logger) error {
	target := ""
	if l.IsDefault {
		target = linkTarget(l.Dir, l.AllowVolatile)
	}
	if target == "" {
		return CheckDurable(l.Dir, l.AllowVolatile)
	}
	if !dryRun {
		if err := link(l.Dir, target); err != nil {
			return errors.Join(fmt.Errorf("cannot keep the store in %q: %w", target, err), CheckDurable(l.Dir, l.AllowVolatile))
		}
	}
	logger.Info("the default directory is a link to a store on a disk", "dir", l.Dir, "store", target)
	return CheckDurable(target, l.AllowVolatile)
}

// linkTarget returns what the default directory should be made a link to, or "".
func linkTarget(dir string, allowVolatile bool) string {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	linked, _ := os.Readlink(dir) // a link whose store was deleted
	candidates := stateDirs()
	for _, candidate := range candidates {
		// A reboot takes the link, and leaves the store.
		if _, err := os.Stat(candidate); err == nil && linked == "" || linked == candidate {
			return candidate
		}
	}
	if linked != "" || allowVolatile || host.CheckDurable(dir) == nil {
		return ""
	}
	for _, candidate := range candidates {
		if host.CheckDurable(candidate) == nil {
			return candidate
		}
	}
	return ""
}

// stateDirs lists the directories among the user's state for the working directory's own store.
func stateDirs() (dirs []string) {
	workDir, err := unix.Getwd()
	if err != nil {
		return nil
	}
	sum := sha256.Sum256([]byte(workDir))
	for _, state := range []string{os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local", "state")} {
		if filepath.IsAbs(state) {
			dirs = append(dirs, filepath.Join(state, "uringmq", fmt.Sprintf("%x", sum[:8])))
		}
	}
	return dirs
}

func link(dir, target string) error {
	if err := disk.MakeDurableDir(target, 0o700); err != nil {
		return err
	}
	if err := os.Symlink(target, dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
