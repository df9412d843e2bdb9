package benchmarks

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/uringmq/uringmq/internal/tools/lines"
)

// maxPayloadFile bounds the lines that are held in memory.
const maxPayloadFile = 256 << 20

// A Payload is what bodies hold.
type Payload struct {
	// Name is RandomPayload, JSONPayload or, with Lines, that of their file.
	Name  string
	Lines [][]byte
}

// The payloads that are made up from the seed.
const (
	RandomPayload = "random"
	JSONPayload   = "json"
)

// Load reads the file that Name names, unless that is a built-in payload.
func (p *Payload) Load(sizeGiven bool) error {
	if name := strings.ToLower(strings.TrimSpace(p.Name)); name == RandomPayload || name == JSONPayload {
		p.Name = name
		return nil
	}
	file, err := os.Open(p.Name)
	if err != nil {
		return fmt.Errorf("--payload is neither random, json nor a file: %w", err)
	}
	defer func() { _ = file.Close() }() // it was only read
	if sizeGiven {
		return errors.New("a file's lines have their own sizes: leave out --size")
	}
	total := 0
	err = lines.Each(file, func(line []byte) error {
		const sliceSize = 24
		total += len(line) + sliceSize
		if total > maxPayloadFile {
			return errors.New("the lines take more than 256 MiB")
		}
		p.Lines = append(p.Lines, bytes.Clone(line))
		return nil
	})
	if err == nil && len(p.Lines) == 0 {
		err = errors.New("it has no lines")
	}
	if err != nil {
		return fmt.Errorf("--payload %s: %w", p.Name, err)
	}
	return nil
}
