// Jobqueue is a job queue on package engine. It can be killed at any moment, and
// every job that was added still gets exactly one result.
//
//	jobqueue DIR add JOB...   adds the jobs, all or none
//	jobqueue DIR work         runs jobs until none is left
//	jobqueue DIR results      prints the results
//
// That promise covers what is in the store. A job that was running at the kill runs
// again, so what it does outside, here printing "running", can happen more than once.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"

	"github.com/uringmq/uringmq/engine"
)

const (
	group = "workers"
	// workers each have a queue of their own. Their updates share the syncs.
	workers = 4
)

// Small segments make a small store.
var options = engine.Options{SegmentSize: 16 << 20}

var errUsage = errors.New("usage: jobqueue DIR add JOB... | jobqueue DIR work | jobqueue DIR results")

func main() {
	log.SetFlags(0)
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) (err error) {
	var command func(*jobQueue, context.Context) error
	switch {
	case len(args) > 2 && args[1] == "add":
		command = func(j *jobQueue, ctx context.Context) error { return j.add(ctx, args[2:]) }
	case len(args) == 2 && args[1] == "work":
		command = (*jobQueue).work
	case len(args) == 2 && args[1] == "results":
		command = (*jobQueue).printResults
	default:
		return errUsage
	}
	store, err := engine.Open(args[0], options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	jobs, err := openQueues(ctx, store, "jobs", workers)
	if err != nil {
		return err
	}
	results, err := openQueues(ctx, store, "results", 1)
	if err != nil {
		return err
	}
	return command(&jobQueue{store, jobs, results[0]}, ctx)
}

func openQueues(ctx context.Context, store *engine.Store, name string, count int) ([]*engine.Queue, error) {
	topic, err := store.CreateTopic(ctx, name, count)
	if err != nil {
		return nil, err
	}
	queues := make([]*engine.Queue, count)
	for id := range queues {
		if queues[id], err = topic.Queue(id); err != nil {
			return nil, err
		}
	}
	return queues, nil
}

type jobQueue struct {
	store   *engine.Store
	jobs    []*engine.Queue
	results *engine.Queue
}

func (j *jobQueue) add(ctx context.Context, jobs []string) error {
	var update engine.Update
	for i, job := range jobs {
		update.Appends = append(update.Appends, engine.Append{Queue: j.jobs[i%workers], Messages: []engine.Message{{Body: []byte(job)}}})
	}
	_, err := j.store.Update(ctx, update)
	return err
}

func (j *jobQueue) work(ctx context.Context) error {
	var running sync.WaitGroup
	failures := make([]error, workers)
	for i, queue := range j.jobs {
		running.Go(func() { failures[i] = j.drain(ctx, queue) })
	}
	running.Wait()
	return errors.Join(failures...)
}

// drain runs a queue's jobs, from where the group stands.
func (j *jobQueue) drain(ctx context.Context, queue *engine.Queue) error {
	position, err := queue.Position(ctx, group)
	if err != nil {
		return err
	}
	return forEach(ctx, queue, position, func(job engine.Record) error {
		result := perform(string(job.Body()))
		// The result and the new position are stored together or not at all.
		_, err := j.store.Update(ctx, engine.Update{
			Appends: []engine.Append{{Queue: j.results, Messages: []engine.Message{{Body: []byte(result)}}}},
			Commits: []engine.Commit{{Group: group, Queue: queue, From: position, To: job.Offset() + 1}},
		})
		if err != nil {
			return err
		}
		position = job.Offset() + 1
		fmt.Printf("done %q\n", job.Body())
		return nil
	})
}

// perform stands for the real work. If that charges a card or sends a mail, give the other
// side the job's queue and offset as an idempotency key: they are the same in every run.
func perform(job string) (result string) {
	fmt.Printf("running %q\n", job)
	return strings.ToUpper(job)
}

func (j *jobQueue) printResults(ctx context.Context) error {
	return forEach(ctx, j.results, 0, func(result engine.Record) error {
		_, err := fmt.Printf("%q\n", result.Body())
		return err
	})
}

// forEach visits the messages from an offset to the queue's end. A service would call Queue.Wait there, and go on.
func forEach(ctx context.Context, queue *engine.Queue, from int64, visit func(engine.Record) error) error {
	var records engine.Records
	defer records.Release()
	for ; ; from = records.Next() {
		if err := queue.Read(ctx, from, engine.ReadOptions{}, &records); err != nil || records.Next() == from {
			return err
		}
		for r := range records.All() {
			if err := visit(r); err != nil {
				return err
			}
		}
	}
}
