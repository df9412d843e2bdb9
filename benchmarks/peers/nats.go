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

// run uses one stream on files, and waits for the stream's acknowledgements.
func (j jetStream) run(ctx context.Context, t trial) (sample, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	clients := make([]natsClient, clientsFor(t.load))
	for i := range clients {
		client, err := j.connect(ctx, t.InFlight/len(clients))
		if err != nil {
			return sample{}, err
		}
		clients[i] = client
		go client.awaitAcks(ctx)
	}
	if _, err := clients[0].CreateStream(ctx, jetstream.StreamConfig{Name: natsSubject, Storage: jetstream.FileStorage}); err != nil {
		return sample{}, err
	}
	return drive(ctx, t, j.broker(), func(nth int, body []byte, done func(error)) { clients[nth].publish(body, done) }, j.subscribe)
}

// subscribe uses an ordered consumer, which like the others' acknowledges nothing.
func (j jetStream) subscribe(ctx context.Context, deliver func([]byte)) error {
	client, err := j.connect(ctx, 1)
	if err != nil {
		return err
	}
	consumer, err := client.OrderedConsumer(ctx, natsSubject, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(func(m jetstream.Msg) { deliver(m.Data()) })
	if err == nil {
		context.AfterFunc(ctx, consuming.Stop)
	}
	return err
}

type natsClient struct {
	jetstream.JetStream
	pending chan publication
}

type publication struct {
	future jetstream.PubAckFuture
	done   func(error)
}

// connect returns a client that lasts until ctx ends.
func (j jetStream) connect(ctx context.Context, inFlight int) (natsClient, error) {
	connection, err := nats.Connect("nats://"+j.address, nats.NoReconnect())
	if err != nil {
		return natsClient{}, err
	}
	context.AfterFunc(ctx, connection.Close)
	// The client's own limit stays out of the way: drive keeps the count.
	client, err := jetstream.New(connection, jetstream.WithPublishAsyncMaxPending(2*inFlight))
	return natsClient{client, make(chan publication, inFlight)}, err
}

func (c natsClient) publish(body []byte, done func(error)) {
	future, err := c.PublishAsync(natsSubject, body)
	if err != nil {
		done(err)
		return
	}
	c.pending <- publication{future, done}
}

// awaitAcks can wait for one after the other, since a stream answers in order.
func (c natsClient) awaitAcks(ctx context.Context) {
	for {
		var p publication
		select {
		case p = <-c.pending:
		case <-ctx.Done():
			return
		}
		select {
		case <-p.future.Ok():
			p.done(nil)
		case err := <-p.future.Err():
			p.done(err)
		case <-ctx.Done():
			return
		}
	}
}
