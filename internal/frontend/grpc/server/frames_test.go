package server

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"
)

func frame(kind, flags byte, stream uint32, payload ...byte) []byte {
	header := append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))<<8|uint32(kind)), flags)
	return append(binary.BigEndian.AppendUint32(header, stream), payload...)
}

// pass reads the frames as grpc-go would, after the preface and the headers of stream 1, and returns that stream's inbox.
func pass(t testing.TB, isStreaming bool, frames []byte) (*inbox, error) {
	opening := append([]byte(preface), frame(frameHeaders, 0, 1)...)
	f := newFrameReader(bytes.NewReader(slices.Concat(opening, frames)))
	if _, err := io.ReadFull(f, opening); err != nil {
		t.Fatal(err)
	}
	in := f.open(nil, isStreaming)
	passed, err := io.ReadAll(f)
	if !bytes.HasPrefix(frames, passed) {
		t.Fatalf("%q has passed for %q", passed, frames)
	}
	return in, err
}

func TestARequestsSizeIsKnownFromItsPrefix(t *testing.T) {
	in, err := pass(t, false, slices.Concat(
		frame(frameData, 0, 1, 0, 0), frame(frameData, 0, 3, 9, 9, 9, 9, 9), frame(frameData, flagPadded, 1, 2, 1, 0, 0, 'x', 7, 7)))
	if size, isWhole, takeErr := in.take(); err != nil || takeErr != nil || size != 1<<16 || isWhole {
		t.Errorf("got %d, %v, %v, %v", size, isWhole, err, takeErr)
	}
	if _, _, err := in.take(); !errors.Is(err, ErrNothingYet) {
		t.Errorf("the next gives %v", err)
	}
}

func TestOnlyAStreamingCallTakesASecondRequest(t *testing.T) {
	two := frame(frameData, flagEndStream, 1, 0, 0, 0, 0, 1, 'a', 0, 0, 0, 0, 2, 'b', 'c')
	if _, err := pass(t, false, two); !errors.Is(err, errMalformed) {
		t.Errorf("a call that takes one gets %v", err)
	}
	in, _ := pass(t, true, two)
	var sizes []int64
	for err := error(nil); !errors.Is(err, io.EOF); {
		select {
		case <-in.changed:
		default:
			t.Fatalf("no signal after %v", sizes)
		}
		var size int64
		size, _, err = in.take()
		sizes = append(sizes, size)
	}
	if !slices.Equal(sizes, []int64{streamWindow, 2, 0}) {
		t.Errorf("the sizes are %v", sizes)
	}
}

func TestStreamsThatAClientNeverEndsAreForgotten(t *testing.T) {
	f, done := newFrameReader(nil), make(chan struct{})
	close(done)
	for f.lastStream = 1; f.lastStream < 1000; f.lastStream += 2 {
		f.open(done, false)
	}
	if len(f.streams) > minPurge {
		t.Errorf("%d are tracked", len(f.streams))
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(frame(frameData, flagPadded|flagEndStream, 1, 1, 0, 0, 0, 0, 0, 0))
	f.Fuzz(func(t *testing.T, frames []byte) {
		if _, err := pass(t, true, frames); err != nil && !errors.Is(err, errMalformed) {
			t.Fatal(err)
		}
	})
}
