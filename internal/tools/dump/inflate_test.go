package dump

import (
	"bytes"
	"compress/zlib"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/internal/storage/record/inflate"
)

func recordOf(sysFlag int32, body []byte) record.Record {
	d := record.Message{Body: body, SysFlag: sysFlag}
	r := make(record.Record, d.Size("t"))
	d.Encode(r, &record.Position{Topic: "t"})
	return r
}

func TestCodecs(t *testing.T) {
	plain := bytes.Repeat([]byte("body "), 1000)
	withZlib := func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }
	for codec, compressor := range map[int32]func(io.Writer) io.WriteCloser{
		inflate.Unnamed: withZlib,
		inflate.Zlib:    withZlib,
		inflate.LZ4:     func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		inflate.Zstd:    func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		var compressed bytes.Buffer
		w := compressor(&compressed)
		_, _ = w.Write(plain)
		_ = w.Close()
		r := recordOf(codec|record.FlagCompressed, compressed.Bytes())
		if body, err := Inflate(r, int64(len(plain))); err != nil || !bytes.Equal(body, plain) {
			t.Errorf("codec %#x: got %d bytes, %v", codec, len(body), err)
		}
		if _, err := Inflate(r, int64(len(plain))-1); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("codec %#x over the limit: %v", codec, err)
		}
		if _, err := Inflate(recordOf(codec|record.FlagCompressed, plain), DefaultInflateLimit); err == nil {
			t.Errorf("codec %#x inflated plain text", codec)
		}
	}
}
