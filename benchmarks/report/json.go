package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/base/textfile"
)

// maxFileSize is many times what an hour's series takes.
const maxFileSize = 256 << 20

// WriteJSON writes the whole report.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(escape.NewWriter(w))
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Read loads a file that WriteJSON wrote.
func Read(path string) (r *Report, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	r = new(Report)
	err = json.NewDecoder(textfile.NewReader(io.LimitReader(file, maxFileSize))).Decode(r)
	if err == nil && (len(r.Results) == 0 || slices.ContainsFunc(r.Results, func(x Result) bool { return len(x.RateByRun) == 0 || len(x.P99ByRun) == 0 })) {
		err = errors.New("it lacks results")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not the JSON of `uringmq bench`: %w", path, err)
	}
	return r, nil
}
