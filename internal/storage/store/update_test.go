package store

import (
	"errors"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/storage/disk/simdisk"
	"github.com/uringmq/uringmq/internal/storage/record"
)

func TestACommitFreesAFullDisk(t *testing.T) {
	simulate(t, Options{SegmentSize: 64 << 10, RetentionAge: time.Hour}, func(r *rig) {
		q := r.topic.Queues()[0]
		r.append(0, 1)
		time.Sleep(time.Second) // for the next segment
		r.device.SetFaults(simdisk.Faults{Full: true})
		u := Update{
			Appends: []Append{{Queue: q, Messages: []record.Message{{Body: make([]byte, 100)}}}},
			Commits: []Commit{{Group: "g", Queue: q}},
		}
		commit := &u.Commits[0]
		_, err := r.Submit(r.t.Context(), u)
		for err == nil {
			commit.From, commit.To = commit.To, commit.To+1
			_, err = r.Submit(r.t.Context(), u)
		}
		if !errors.Is(err, ErrFull) {
			r.t.Fatal(err)
		}
		// This also shows that the rejected update has not moved the group.
		_, err = r.Submit(r.t.Context(), Update{Commits: u.Commits})
		must(r.t, err)
		r.pass(2 * time.Hour)
		r.append(0, 100)
	})
}
