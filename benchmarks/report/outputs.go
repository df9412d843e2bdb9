package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// An Output is a file to write in one format. It is not written while Path is empty.
type Output struct {
	Format, Path string
	write        func(*Report, io.Writer) error
}

// Outputs has an Output for each format.
type Outputs []*Output

// NewOutputs returns Outputs without paths.
func NewOutputs() Outputs {
	return Outputs{NewJSONOutput(), {Format: "csv", write: (*Report).WriteCSV}, {Format: "html", write: (*Report).WriteHTML}}
}

// NewJSONOutput returns the one Output that a Comparison has, without a path.
func NewJSONOutput() *Output { return &Output{Format: "json", write: (*Report).WriteJSON} }

// Check finds a wrong path before the run, not after it.
func (outputs Outputs) Check() error {
	taken := map[string]string{}
	for _, o := range outputs {
		if o.Path == "" {
			continue
		}
		if other, ok := taken[filepath.Clean(o.Path)]; ok {
			return fmt.Errorf("--%s and --%s both name %s", other, o.Format, o.Path)
		}
		taken[filepath.Clean(o.Path)] = o.Format
		if o.Path == "-" {
			continue
		}
		info, err := os.Stat(o.Path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = unix.Access(filepath.Dir(o.Path), unix.W_OK)
		case err == nil && info.IsDir():
			err = unix.EISDIR
		case err == nil:
			err = unix.Access(o.Path, unix.W_OK)
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", o.Path, err)
		}
	}
	return nil
}

// Write writes each file, and to stdout either the text report or the output whose path is "-".
func (outputs Outputs) Write(stdout io.Writer, result *Report) (err error) {
	toStdout := (*Report).WriteText
	for _, o := range outputs {
		var content bytes.Buffer
		switch o.Path {
		case "":
		case "-":
			toStdout = o.write
		default:
			writeErr := o.write(result, &content)
			if writeErr == nil {
				writeErr = os.WriteFile(o.Path, content.Bytes(), 0o644)
			}
			err = errors.Join(err, writeErr)
		}
	}
	return errors.Join(err, toStdout(result, stdout))
}
