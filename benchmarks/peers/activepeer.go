package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// An activePeer is a peer in one comparison. Between its turns it uses neither CPU nor disk.
type activePeer struct {
	*peer
	installed string
	// deployment and server are nil while it is stopped.
	deployment *deployment
	server     server
	// underLoad is how long this server has been run so far.
	underLoad time.Duration
}

// resume starts the server, or lets a paused one go on.
func (p *activePeer) resume(ctx context.Context, scratch, uringmq, flush string) error {
	if p.deployment != nil {
		p.deployment.signal(syscall.SIGCONT)
	} else {
		dir, err := os.MkdirTemp(scratch, p.name+"-")
		if err != nil {
			return err
		}
		p.deployment = &deployment{dir: dir, flush: flush, installed: p.installed, uringmq: uringmq}
		if p.server, err = p.start(ctx, p.deployment); err != nil {
			return err
		}
	}
	if !p.jvm { // only a JVM is busy after its start, and with the timers that it missed in a pause
		return nil
	}
	return p.deployment.awaitQuiet(ctx)
}

// pause cleans up after a turn, and stops or pauses the server.
func (p *activePeer) pause(ctx context.Context) error {
	if p.lifetime == oneRun {
		return p.stop()
	}
	if err := p.server.reclaim(ctx); err != nil {
		return err
	}
	if err := p.deployment.awaitQuiet(ctx); err != nil {
		return err
	}
	// Even an idle JVM's timers would take a share of the cores.
	p.deployment.signal(syscall.SIGSTOP)
	return nil
}

func (p *activePeer) stop() error {
	if p.deployment == nil {
		return nil
	}
	err := p.deployment.close()
	p.deployment, p.server, p.underLoad = nil, nil, 0
	return err
}

// syncFileSystem writes out the dirty pages and the deletions of the file system that holds dir.
func syncFileSystem(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(folder.Fd()))), folder.Close())
}
