package rocketstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/uringmq/uringmq/internal/base/textfile"
	"github.com/uringmq/uringmq/internal/broker/topics"
)

const maxConfigSize = 256 << 20

// config is what the files in RocketMQ's config directory say. Nil stands for a file that is missing.
type config struct {
	topics struct {
		Table map[string]topics.Config `json:"topicConfigTable"`
	}
	groups struct {
		Table     map[string]json.RawMessage `json:"subscriptionGroupTable"`
		Forbidden map[string]map[string]int  `json:"forbiddenTable"`
	}
	offsets struct {
		// Table is keyed by "topic@group", and then by queue.
		Table map[string]map[int]int64 `json:"offsetTable"`
	}
	delays struct {
		// Table has, for each level, the first offset that was not known to be delivered.
		Table map[int]int64 `json:"offsetTable"`
	}
	static struct {
		Table map[string]json.RawMessage `json:"topicQueueMappingInfoMap"`
	}
	modes struct {
		Table map[string]map[string]struct{ Mode string } `json:"messageRequestModeMap"`
	}
	// The timers before timerOffset in their queue, whose slots are before timerTime, have been delivered.
	timerTime, timerOffset int64
}

func readConfig(root string) (*config, error) {
	c, dir := new(config), filepath.Join(root, "config")
	err := errors.Join(
		readJSON(dir, "topics.json", &c.topics),
		readJSON(dir, "subscriptionGroup.json", &c.groups),
		readJSON(dir, "consumerOffset.json", &c.offsets),
		readJSON(dir, "delayOffset.json", &c.delays),
		readJSON(dir, "topicQueueMapping.json", &c.static),
		readJSON(dir, "messageRequestMode.json", &c.modes))
	check, checkErr := readFile(filepath.Join(dir, "timercheck"))
	if len(check) >= 32 {
		c.timerTime, c.timerOffset = int64(be.Uint64(check)), int64(min(be.Uint64(check[16:]), be.Uint64(check[24:])))
	}
	return c, errors.Join(err, checkErr)
}

// stringOrNumberKey finds the numbers that RocketMQ writes as keys without quotes, and passes over strings.
var stringOrNumberKey = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d+\s*:`)

// readJSON turns to the backup of a file that is missing or empty, as RocketMQ does.
func readJSON[T any](dir, name string, into *T) error {
	for _, path := range []string{filepath.Join(dir, name), filepath.Join(dir, name+".bak")} {
		text, err := readFile(path)
		if err == nil {
			text, err = io.ReadAll(textfile.NewReader(bytes.NewReader(text)))
		}
		if err != nil {
			return err
		} else if len(text) == 0 {
			continue
		}
		text = stringOrNumberKey.ReplaceAllFunc(text, func(found []byte) []byte {
			if found[0] == '"' {
				return found
			}
			return fmt.Appendf(nil, `"%s":`, bytes.TrimSpace(found[:len(found)-1]))
		})
		if err := json.Unmarshal(text, into); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		break
	}
	return nil
}

// readFile returns nothing for a file that is missing.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxConfigSize+1))
	if len(data) > maxConfigSize {
		err = fmt.Errorf("%s is larger than the limit of %d bytes", path, maxConfigSize)
	}
	return data, errors.Join(err, f.Close())
}
