package rocketstore

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"github.com/uringmq/uringmq/internal/storage/disk"
)

// errMissing means that no file has the bytes that were asked for.
var errMissing = errors.New("no file holds it")

// A fileSet is a sequence of files that are named by their first byte's offset, as RocketMQ keeps its log and each queue.
// It holds no descriptor, since there may be very many.
type fileSet struct {
	files []dataFile
	// window is the last bytes that were read, from windowAt.
	window   []byte
	windowAt int64
}

type dataFile struct {
	path       string
	start, end int64
}

func openFileSet(dirs ...string) (*fileSet, error) {
	r := new(fileSet)
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			start, numbered := disk.ParseNumberedName(entry.Name())
			if !numbered {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			info, err := os.Stat(path)
			if err != nil {
				return nil, err
			}
			if end := start + info.Size(); end > start {
				r.files = append(r.files, dataFile{path, start, end})
			}
		}
	}
	slices.SortFunc(r.files, func(a, b dataFile) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(r.files); i++ {
		if r.files[i].start < r.files[i-1].end {
			return nil, fmt.Errorf("%s and %s overlap", r.files[i-1].path, r.files[i].path)
		}
	}
	return r, nil
}

func (r *fileSet) bounds() (start, end int64) {
	if len(r.files) == 0 {
		return 0, 0
	}
	return r.files[0].start, r.files[len(r.files)-1].end
}

// fileFrom returns the first file that ends after offset.
func (r *fileSet) fileFrom(offset int64) (dataFile, bool) {
	i := sort.Search(len(r.files), func(i int) bool { return r.files[i].end > offset })
	if i == len(r.files) {
		return dataFile{}, false
	}
	return r.files[i], true
}

// read returns bytes that last until the next read. If it has to, it reads up to ahead bytes at once.
func (r *fileSet) read(offset int64, size, ahead int) ([]byte, error) {
	if offset < r.windowAt || offset-r.windowAt > int64(len(r.window)-size) {
		file, ok := r.fileFrom(offset)
		if !ok || offset < file.start || int64(size) > file.end-offset {
			return nil, errMissing
		}
		f, err := os.Open(file.path)
		if err != nil {
			return nil, err
		}
		length := int(min(int64(max(size, ahead)), file.end-offset))
		r.window, r.windowAt = slices.Grow(r.window[:0], length)[:length], offset
		_, err = f.ReadAt(r.window, offset-file.start)
		if err = errors.Join(err, f.Close()); err != nil {
			r.window = nil
			return nil, fmt.Errorf("read %s: %w", r.locate(offset), err)
		}
	}
	return r.window[offset-r.windowAt:][:size], nil
}

func (r *fileSet) locate(offset int64) string {
	if f, ok := r.fileFrom(offset); ok && f.start <= offset {
		return fmt.Sprintf("%s at offset %d", f.path, offset-f.start)
	}
	return fmt.Sprint("offset ", offset)
}
