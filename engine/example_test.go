package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/uringmq/uringmq/engine"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// openExample opens a store in a temporary directory, with one topic.
func openExample() (store *engine.Store, topic *engine.Topic, cleanUp func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	// A temporary directory may be on tmpfs. A store that must last needs no AllowVolatile.
	store, err = engine.Open(dir, engine.Options{SegmentSize: 16 << 20, AllowVolatile: true})
	check(err)
	topic, err = store.CreateTopic(context.Background(), "orders", 4)
	check(err)
	return store, topic, func() {
		check(store.Close())
		check(os.RemoveAll(dir))
	}
}

func Example() {
	ctx := context.Background()
	_, topic, cleanUp := openExample()
	defer cleanUp()
	queue, err := topic.Queue(0)
	check(err)

	// When Append returns, both messages are durable.
	offset, err := queue.Append(ctx,
		engine.Message{Body: []byte("one coffee"), Tag: "placed"},
		engine.Message{Body: []byte("3.50"), Tag: "paid"})
	check(err)

	var records engine.Records
	defer records.Release()
	check(queue.Read(ctx, offset, engine.ReadOptions{}, &records))
	for r := range records.All() {
		fmt.Printf("%d %s: %s\n", r.Offset(), r.Tag(), r.Body())
	}
	// Output:
	// 0 placed: one coffee
	// 1 paid: 3.50
}

// One goroutine keeps many messages in flight, and they share a few syncs.
func ExampleQueue_Submit() {
	ctx := context.Background()
	store, topic, cleanUp := openExample()
	defer cleanUp()
	queue, err := topic.Queue(0)
	check(err)

	var last engine.Ticket
	for i := range 1000 {
		last, err = queue.Submit(ctx, engine.Message{Body: fmt.Appendf(nil, "message %d", i)})
		check(err)
	}
	check(store.Await(ctx, last)) // and with it all the earlier ones
	fmt.Println("durable up to offset", last.Offset())
	// Output: durable up to offset 999
}

// A consumer waits, reads, and goes on from Next.
func ExampleQueue_Wait() {
	ctx := context.Background()
	_, topic, cleanUp := openExample()
	defer cleanUp()
	queue, err := topic.Queue(0)
	check(err)
	go func() {
		for _, tag := range []string{"placed", "paid", "shipped"} {
			_, err := queue.Submit(ctx, engine.Message{Body: []byte("order 17"), Tag: tag})
			check(err)
		}
	}()

	var records engine.Records
	defer records.Release()
	for next := int64(0); next < 3; next = records.Next() {
		check(queue.Wait(ctx, next))
		check(queue.Read(ctx, next, engine.ReadOptions{Tags: []string{"paid", "shipped"}}, &records))
		for r := range records.All() {
			fmt.Println(r.Offset(), r.Tag())
		}
	}
	// Output:
	// 1 paid
	// 2 shipped
}

func ExampleTopic_Query() {
	ctx := context.Background()
	_, topic, cleanUp := openExample()
	defer cleanUp()
	for id, key := range []string{"order-17", "order-18", "order-17"} {
		queue, err := topic.Queue(id)
		check(err)
		_, err = queue.Append(ctx, engine.Message{Keys: []string{key}})
		check(err)
	}

	var records engine.Records
	defer records.Release()
	check(topic.Query(ctx, engine.KeyQuery{Key: "order-17"}, &records))
	for r := range records.All() {
		fmt.Println("queue", r.Queue(), "offset", r.Offset())
	}
	// Output:
	// queue 2 offset 0
	// queue 0 offset 0
}

// A job's result and the group's new position are stored together, and only once.
func ExampleStore_Update() {
	ctx := context.Background()
	store, topic, cleanUp := openExample()
	defer cleanUp()
	jobs, err := topic.Queue(0)
	check(err)
	results, err := topic.Queue(1)
	check(err)
	_, err = jobs.Append(ctx, engine.Message{Body: []byte("one coffee")})
	check(err)

	position, err := jobs.Position(ctx, "baristas")
	check(err)
	for _, worker := range []string{"first", "second"} { // both have taken the job
		_, err := store.Update(ctx, engine.Update{
			Appends: []engine.Append{{Queue: results, Messages: []engine.Message{{Body: []byte("served")}}}},
			Commits: []engine.Commit{{Group: "baristas", Queue: jobs, From: position, To: position + 1}},
		})
		fmt.Println(worker, "worker:", err)
	}
	// Output:
	// first worker: <nil>
	// second worker: the group's position has changed: group baristas is at 1 in queue 0 of topic orders, not at 0
}
