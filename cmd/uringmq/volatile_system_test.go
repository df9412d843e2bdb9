//go:build system

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSystemMountsWhereASyncDoesNothing(t *testing.T) {
	tmpfs := func(t *testing.T) string { return mount(t, "-t", "tmpfs", "-o", "size=128m", "tmpfs").dir }
	ramfs := func(t *testing.T) string { return mount(t, "-t", "ramfs", "ramfs").dir }
	overlay := func(t *testing.T, layers, options string) string {
		must(t, errors.Join(os.Mkdir(layers+"/upper", 0o700), os.Mkdir(layers+"/work", 0o700)))
		return mount(t, "-t", "overlay", "-o", fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work%s", t.TempDir(), layers, options), "overlay").dir
	}
	// A container cannot see its upper layer.
	hiddenOverlay := func(t *testing.T, layers string) string {
		dir := overlay(t, layers, "")
		must(t, unix.Unmount(layers, unix.MNT_DETACH))
		return dir
	}
	ext4 := func(t *testing.T, in, options string) string {
		image := filepath.Join(in, "image")
		must(t, errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, 64<<20)))
		run(t, "mkfs.ext4", "-q", image)
		return mount(t, "-o", "loop"+options, image).dir
	}
	for _, c := range []struct {
		name, cause string
		mount       func(*testing.T) string
	}{
		{"ramfs", "on ramfs", ramfs},
		{"a volatile overlay", "overlay mounted with", func(t *testing.T) string { return overlay(t, t.TempDir(), ",volatile") }},
		{"an overlay on tmpfs", "upper layer is on tmpfs", func(t *testing.T) string { return overlay(t, tmpfs(t), "") }},
		{"a hidden tmpfs", "upper layer is on tmpfs", func(t *testing.T) string { return hiddenOverlay(t, tmpfs(t)) }},
		{"a hidden ramfs", "upper layer is on ramfs", func(t *testing.T) string { return hiddenOverlay(t, ramfs(t)) }},
		{"no barriers", "ext4 mounted with nobarrier", func(t *testing.T) string { return ext4(t, diskDir(t), ",barrier=0") }},
		{"an image on tmpfs", "file is on tmpfs", func(t *testing.T) string { return ext4(t, tmpfs(t), "") }},
		{"an image on a disk", "", func(t *testing.T) string { return ext4(t, diskDir(t), "") }},
		{"an overlay on a disk", "", func(t *testing.T) string { return overlay(t, diskDir(t), "") }},
		{"a hidden disk", "", func(t *testing.T) string { return hiddenOverlay(t, ext4(t, diskDir(t), "")) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := shell{t, c.mount(t), diskDir(t)}
			if c.cause == "" {
				s.sendOne("--dir", "store")
				return
			}
			s.refusesToServe(c.cause, "--dir", "store")
			s.sendOne("--dir", "store", "--allow-volatile")
			s.sendOne()
		})
	}
}
