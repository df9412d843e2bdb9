package engine_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/uringmq/uringmq/engine"
)

var writeGolden = flag.String("write-golden", "", "write a golden store of the current format to this new directory")

const goldenMessages = 40

var goldenOptions = engine.Options{SegmentSize: 64 << 10, RetentionAge: -1}

func writeGoldenStore(t *testing.T, to string, codecs ...engine.Compression) {
	options := goldenOptions
	options.Compression = codecs[0]
	f := newFixture(t, options)
	_, err := f.CreateTopic(t.Context(), "deleted", 1)
	must(t, err)
	each := int64(goldenMessages / len(codecs))
	for i, codec := range codecs {
		f.close()
		f.options.Compression = codec
		f.open().fill(int64(i)*each, int64(i+1)*each)
	}
	must(t, f.DeleteTopic(t.Context(), "deleted"))
	f.close()
	must(t, os.CopyFS(to, os.DirFS(f.dir)))
}

// Each directory under testdata is a store that an earlier build wrote. None may ever be changed.
func TestGoldenStoresOpenWhole(t *testing.T) {
	if *writeGolden != "" {
		writeGoldenStore(t, *writeGolden, engine.CompressOff)
		writeGoldenStore(t, *writeGolden+"-packed", engine.CompressS2, engine.CompressZstd)
	}
	stores, err := filepath.Glob("testdata/format-*")
	must(t, err)
	if len(stores) == 0 {
		t.Fatal("there is no golden store")
	}
	for _, golden := range stores {
		for _, withDerivedFiles := range []bool{true, false} {
			f := &fixture{t: t, dir: t.TempDir(), options: goldenOptions}
			must(t, os.CopyFS(f.dir, os.DirFS(golden)))
			if !withDerivedFiles {
				f.removeDerivedFiles()
			}
			if report := f.verify(); report.Messages != fixtureQueues*goldenMessages || len(report.Damage) > 0 {
				t.Errorf("%s: %+v", golden, report)
			}
			f.open().expectAll(goldenMessages)
			// An old checkpoint must still be used, and not just rebuilt.
			if f.Recovery().Rebuilt == withDerivedFiles {
				t.Errorf("%s: with derived files %v, got %+v", golden, withDerivedFiles, f.Recovery())
			}
			f.fill(goldenMessages, goldenMessages+1)
			if len(f.Topics()) != 1 {
				t.Errorf("%s has %d topics", golden, len(f.Topics()))
			}
			f.close()
		}
	}
}
