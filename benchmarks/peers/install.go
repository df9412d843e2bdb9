package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const copyDependencies = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

// checkPrograms names every program that is needed and missing.
func checkPrograms(o options) error {
	java := slices.ContainsFunc(o.peers, func(p *peer) bool { return p.jvm })
	var missing []error
	for _, need := range []struct {
		needed          bool
		program, remedy string
	}{
		{java, "javac", "install a JDK, 17 or later (Debian: default-jdk-headless), or leave rocketmq and kafka out of --peers"},
		{java, "mvn", "install Maven (Debian: maven), or leave rocketmq and kafka out of --peers"},
		{o.fio, "fio", "install it (Debian: fio), or leave fio out of --peers"},
	} {
		if _, err := exec.LookPath(need.program); need.needed && err != nil {
			missing = append(missing, fmt.Errorf("%s is not on the PATH: %s", need.program, need.remedy))
		}
	}
	return errors.Join(missing...)
}

// diskNeed is the most that a comparison keeps at once: what each peer holds on to, and one run.
func diskNeed(o options) int64 {
	need := o.runSize * 5 / 4 // with queues and indexes
	if slices.ContainsFunc(o.peers, func(p *peer) bool { return p.replicated }) {
		need *= 2
	}
	for _, p := range o.peers {
		need += p.disk
	}
	if o.fio {
		need += writtenFileSize
	}
	return need
}

func checkDisk(o options) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(o.dir, &stat); err != nil {
		return fmt.Errorf("cannot use --dir %q: %w", o.dir, err)
	}
	if free, need := stat.Bavail*uint64(stat.Frsize), uint64(diskNeed(o)); free < need {
		return fmt.Errorf("%q has %s free, and up to %s are needed: use another --dir, fewer --peers or a smaller --run-size",
			o.dir, humanize.IBytes(free), humanize.IBytes(need))
	}
	return nil
}

// An installer builds and downloads programs.
type installer struct {
	// scratch is removed at the end.
	scratch  string
	progress *log.Logger
}

// cached returns a folder in the user's cache, which fill makes the first time. It appears whole or not at all.
func (in *installer) cached(name string, fill func(dir string) error) (dir string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "uringmq-peers")
	dir = filepath.Join(cache, name)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	in.progress.Printf("installing %s", dir)
	if err := os.MkdirAll(cache, 0o777); err != nil {
		return "", err
	}
	partial, err := os.MkdirTemp(cache, "partial-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(partial)) }()
	if err := fill(partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

// jars returns a folder with Maven artifacts and all that they depend on.
func (in *installer) jars(ctx context.Context, group, version string, artifacts ...string) (string, error) {
	return in.cached(artifacts[0]+"-"+version, func(dir string) error {
		var pom strings.Builder
		pom.WriteString("<project><modelVersion>4.0.0</modelVersion><groupId>uringmq</groupId>" +
			"<artifactId>peers</artifactId><version>1</version><dependencies>")
		for _, artifact := range artifacts {
			fmt.Fprintf(&pom, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", group, artifact, version)
		}
		pom.WriteString("</dependencies></project>")
		if err := os.WriteFile(filepath.Join(in.scratch, "pom.xml"), []byte(pom.String()), 0o666); err != nil {
			return err
		}
		cmd := command(ctx, in.scratch, "mvn", "--batch-mode", "--quiet", copyDependencies, "-DoutputDirectory="+dir)
		cmd.Env = append(cmd.Env, "MAVEN_OPTS="+os.Getenv("MAVEN_OPTS")+" -XX:-UsePerfData -Djava.io.tmpdir=.")
		_, err := output(cmd)
		return err
	})
}

// goProgram returns the path of a Go module's program.
func (in *installer) goProgram(ctx context.Context, name, module, version string) (string, error) {
	dir, err := in.cached(name+"-"+version, func(dir string) error {
		cmd := command(ctx, in.scratch, "go", "install", module+"@v"+version)
		cmd.Env = append(cmd.Env, "GOBIN="+dir, "CGO_ENABLED=0")
		_, err := output(cmd)
		return err
	})
	return filepath.Join(dir, name), err
}

// uringmq returns the absolute path of the given program, or else builds the checkout around the current folder.
func (in *installer) uringmq(ctx context.Context, given string) (string, error) {
	if given != "" {
		path, err := exec.LookPath(given)
		if err != nil {
			return "", fmt.Errorf("cannot use --uringmq: %w", err)
		}
		return filepath.Abs(path)
	}
	checkout, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; ; checkout = filepath.Dir(checkout) {
		if _, err := os.Stat(filepath.Join(checkout, "cmd", "uringmq")); err == nil {
			break
		}
		if checkout == "/" {
			return "", errors.New("the current folder is not in a checkout of uringmq: give --uringmq PATH")
		}
	}
	in.progress.Printf("building uringmq from %s", checkout)
	program := filepath.Join(in.scratch, "uringmq")
	cmd := command(ctx, in.scratch, "go", "build", "-C", checkout, "-o", program, "./cmd/uringmq")
	cmd.Env = append(cmd.Env, "CGO_ENABLED=0")
	_, err = output(cmd)
	return program, err
}
