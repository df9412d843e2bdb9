package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/internal/storage/record"
	"github.com/uringmq/uringmq/segment"
	"github.com/uringmq/uringmq/test/harness"
)

const backedUpSegment = 512 << 10

// numberedBody does not shrink if a segment is compressed, and shows whose it is.
func numberedBody(offset int64) []byte {
	body := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{byte(offset), byte(offset >> 8), byte(offset >> 16)}).Read(body)
	return body
}

// openNumbered opens a store with one queue, which appendNumbered fills.
func openNumbered(t *testing.T, dir string, options Options) (*Store, *Queue) {
	options.SegmentSize, options.BufferSize = backedUpSegment, 1
	s, err := Open(dir, options)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() }) // the test may have closed it
	topic, err := s.Catalog().CreateTopic(t.Context(), "t", 1, nil)
	must(t, err)
	return s, topic.Queues()[0]
}

func appendNumbered(ctx context.Context, q *Queue, count int) (err error) {
	var receipt Receipt
	for next := q.Visible(); count > 0 && err == nil; count, next = count-1, next+1 {
		receipt, err = q.Submit(ctx, []record.Message{{Body: numberedBody(next)}})
	}
	return errors.Join(err, q.topic.store.Await(ctx, receipt))
}

// checkBackup expects a sound copy that has the messages from oldest to end, and takes more.
func checkBackup(t *testing.T, dir string, oldest, end int64) {
	t.Helper()
	report, err := Verify(t.Context(), dir, Options{}, nil)
	must(t, err)
	if len(report.Damage)+len(report.DerivedDamage) > 0 {
		t.Fatalf("the copy is damaged: %+v", report)
	}
	s, q := openNumbered(t, dir, Options{})
	var out Records
	defer out.Release()
	for next := oldest; next < max(end, q.Visible()); {
		must(t, q.Read(t.Context(), next, ReadLimits{}, nil, &out))
		if len(out.List) == 0 {
			t.Fatalf("the copy ends at %d, not %d", next, end)
		}
		for _, r := range out.List {
			if r.QueueOffset() != next || string(r.Body()) != string(numberedBody(next)) {
				t.Fatalf("the copy has the wrong message at %d", next)
			}
			next++
		}
	}
	if timers, _ := s.Pending(); timers.Count != 1 {
		t.Errorf("the copy has %d timers", timers.Count)
	}
	must(t, appendNumbered(t.Context(), q, 1))
}

func fillForBackup(t *testing.T, options Options, messages int) (dir string, s *Store, q *Queue) {
	dir = t.TempDir()
	s, q = openNumbered(t, dir, options)
	_, err := q.Schedule(t.Context(), &record.Message{}, time.Now().Add(time.Hour).UnixMilli())
	must(t, errors.Join(err, appendNumbered(t.Context(), q, messages)))
	return dir, s, q
}

func TestABackupKeepsAllThatWasDurableWhileRetentionTurnsTheLogOver(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend disk.Backend) {
		dir, s, q := fillForBackup(t, Options{IO: backend, RetentionSize: 6 * backedUpSegment}, 1200)
		// An expiry that is under way has taken a segment from the manifest, and so from the backup, before Bounds shows it.
		harness.Eventually(t, "retention has caught up", func() bool { return !s.log.Allocator.NeedsSegment() && !s.retention.overSize(s.log.Start(), 0) })
		ctx, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		defer load.Wait()
		defer stop()
		var oldest int64
		var once sync.Once
		to, end := t.TempDir(), q.Visible()
		_, err := Backup(t.Context(), dir, to, BackupOptions{IO: backend, Copying: func(float64) {
			once.Do(func() {
				var err error
				oldest, _, err = q.Bounds(t.Context())
				must(t, err)
				load.Go(func() {
					for appendNumbered(ctx, q, 16) == nil {
						continue
					}
				})
				beyond := s.log.Limit() + 2*backedUpSegment
				harness.Eventually(t, "all that the backup wants has expired", func() bool { return s.log.Start() > beyond })
			})
		}})
		stop()
		must(t, err)
		checkBackup(t, to, oldest, end)
	})
}

func TestBackupsOfALogThatIsBeingWrittenAreSound(t *testing.T) {
	dir, _, q := fillForBackup(t, Options{RetentionSize: 6 * backedUpSegment}, 1)
	for range 4 {
		to, end, written := t.TempDir(), q.Visible(), make(chan error)
		go func() {
			var err error
			for i := 0; i < 40 && err == nil; i++ {
				err = appendNumbered(t.Context(), q, 8)
			}
			written <- err
		}()
		_, err := Backup(t.Context(), dir, to, BackupOptions{})
		must(t, errors.Join(err, <-written))
		checkBackup(t, to, end-1, end)
	}
}

func TestAnInterruptedBackupOpensForNobodyAndCanRunAgain(t *testing.T) {
	dir, s, _ := fillForBackup(t, Options{}, 400)
	must(t, s.Close())
	before, to, killed := harness.Files(t, dir), t.TempDir(), t.TempDir()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	// All the files are there by the time that they are checked.
	_, err := Backup(ctx, dir, to, BackupOptions{Checking: func(float64) {
		if ctx.Err() == nil {
			must(t, os.CopyFS(killed, os.DirFS(to)))
		}
		interrupt()
	}})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	for _, left := range []string{to, killed} {
		_, openErr := Open(left, Options{})
		_, verifyErr := Verify(t.Context(), left, Options{}, nil)
		_, rebuildErr := Rebuild(t.Context(), left, Options{}, nil)
		_, backupErr := Backup(t.Context(), left, t.TempDir(), BackupOptions{})
		for _, err := range []error{openErr, verifyErr, rebuildErr, backupErr} {
			if !errors.Is(err, segment.ErrIncompatible) || !strings.Contains(err.Error(), "`uringmq backup`") {
				t.Errorf("got %v", err)
			}
		}
		_, err = Backup(t.Context(), dir, left, BackupOptions{})
		must(t, err)
		checkBackup(t, left, 0, 400)
	}
	if !maps.Equal(before, harness.Files(t, dir)) {
		t.Error("the backup changed the store")
	}
}

func TestBackupsThatAreRejected(t *testing.T) {
	dir, s, _ := fillForBackup(t, Options{}, 400)
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	other, _, _ := fillForBackup(t, Options{}, 1)
	restart := sync.OnceFunc(func() {
		must(t, s.Close())
		openNumbered(t, dir, Options{})
	})
	for _, c := range []struct{ from, to, want string }{
		{dir, dir, "is within"},
		{dir, filepath.Join(link, "a", "b"), "is within"},
		{dir, other, "is not empty"},
		{t.TempDir(), t.TempDir(), "no uringmq store"},
		{dir, t.TempDir(), "the broker started"},
	} {
		if _, err := Backup(t.Context(), c.from, c.to, BackupOptions{Copying: func(float64) { restart() }}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
