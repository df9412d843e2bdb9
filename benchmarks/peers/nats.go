package main

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	natsVersion = "2.15.3"
	natsSubject = "peers"
)

func installNATS(ctx context.Context, in *installer) (string, error) {
	return in.goProgram(ctx, "nats-server", "github.com/nats-io/nats-server/v2", natsVersion)
}

type jetStream struct {
	*deployment
	address string
}

func startNATS(ctx context.Context, s *deployment) (server, error) {
	port, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	settings := []string{"listen: " + loopback(port), "jetstream {", `store_dir: "store"`}
	if s.flush == "sync" {
		settings = append(settings, "sync_interval: always")
	}
	if err := s.writeLines("nats.conf", append(settings, "}")...); err != nil {
		return nil, err
	}
	p, err := s.start("nats", command(ctx, s.dir, s.installed, "--config", "nats.conf"))
	if err != nil {
		return nil, err
	}
	return jetStream{s, loopback(port)}, p.awaitLog(ctx, "Server is ready")
}

// reclaim has nothing to do: the store is thrown away.
func (jetStream) reclaim(context.Context) error { return nil }

// run uses one client and one stream on files, and waits for the stream's acknowledgements.
func (j jetStream) run(ctx context.Context, t trial) (sample, error) {
	connection, err := nats.Connect("nats://"+j.address, nats.NoReconnect())
	if err != nil {
		return sample{}, err
	}
	defer connection.Close()
	// The client's own limit stays out of the way: drive keeps the count.
	client, err := jetstream.New(connection, jetstream.WithPublishAsyncMaxPending(2*t.InFlight))
	if err != nil {
		return sample{}, err
	}
	if _, err := client.CreateStream(ctx, jetstream.StreamConfig{Name: natsSubject, Storage: jetstream.FileStorage}); err != nil {
		return sample{}, err
	}
	type publication struct {
		future jetstream.PubAckFuture
		done   func(error)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pending := make(chan publication, t.InFlight)
	defer close(pending)
	// A stream answers in order, so one goroutine can wait for all.
	go func() {
		for p := range pending {
			select {
			case <-p.future.Ok():
				p.done(nil)
			case err := <-p.future.Err():
				p.done(err)
			case <-ctx.Done():
			}
		}
	}()
	return drive(ctx, t, j.broker(), func(body []byte, done func(error)) {
		if future, err := client.PublishAsync(natsSubject, body); err != nil {
			done(err)
		} else {
			pending <- publication{future, done}
		}
	})
}
