package main

import (
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	kafkaVersion = "4.4.0"
	// kafkaIdleDisk has room for the cluster's metadata.
	kafkaIdleDisk = 64 << 20
	// kafkaCluster may be any 16 bytes in base64.
	kafkaCluster = "dXJpbmdtcS1wZWVycy0wMQ"
)

func installKafka(ctx context.Context, in *installer) (string, error) {
	return in.jars(ctx, "org.apache.kafka", kafkaVersion, "kafka_2.13")
}

type kafka struct {
	*deployment
	address string
	// topics counts the runs, each of which has a topic of its own.
	topics int
}

func startKafka(ctx context.Context, s *deployment) (server, error) {
	port, err := freePorts(2)
	if err != nil {
		return nil, err
	}
	k, controller := &kafka{deployment: s, address: loopback(port)}, loopback(port+1)
	const settings = "server.properties"
	err = s.writeLines(settings,
		"process.roles=broker,controller", "node.id=1", "controller.quorum.voters=1@"+controller,
		"listeners=PLAINTEXT://"+k.address+",CONTROLLER://"+controller, "controller.listener.names=CONTROLLER",
		"log.dirs=store",
		// A deleted topic's files go at once.
		"log.segment.delete.delay.ms=200", "log.initial.task.delay.ms=200",
		// A pause is not the broker's death.
		"broker.session.timeout.ms=86400000",
	)
	if err != nil {
		return nil, err
	}
	if _, err := output(s.java(ctx, nil, "kafka.tools.StorageTool", "format", "-t", kafkaCluster, "-c", settings)); err != nil {
		return nil, err
	}
	// The heap and the collector's goals are those of Kafka's own start script.
	options := []string{"-Xms1g", "-Xmx1g", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"}
	p, err := s.start("kafka", s.java(ctx, options, "kafka.Kafka", settings))
	if err != nil {
		return nil, err
	}
	return k, p.await(ctx, func(ctx context.Context) error {
		return k.withClient(func(client *kgo.Client) error { return client.Ping(ctx) })
	})
}

func (k *kafka) topic() string { return "peers-" + strconv.Itoa(k.topics) }

func (k *kafka) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	// By default, a client that asks too early for a new topic waits for 5 s.
	return kgo.NewClient(append(options, kgo.SeedBrokers(k.address), kgo.MetadataMinAge(pollInterval), kgo.DisableClientMetrics())...)
}

func (k *kafka) withClient(use func(*kgo.Client) error, options ...kgo.Opt) error {
	client, err := k.newClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// run waits for acks=all. A client batches by itself whatever is waiting.
func (k *kafka) run(ctx context.Context, t trial) (sample, error) {
	k.topics++
	topic, settings := k.topic(), map[string]*string{}
	if t.Flush == "sync" {
		settings["flush.messages"] = new("1")
	}
	clients := make([]*kgo.Client, clientsFor(t.load))
	for i := range clients {
		client, err := k.newClient(kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RequiredAcks(kgo.AllISRAcks()))
		if err != nil {
			return sample{}, err
		}
		defer client.Close()
		clients[i] = client
	}
	if _, err := kadm.NewClient(clients[0]).CreateTopic(ctx, int32(t.Queues), 1, settings, topic); err != nil {
		return sample{}, err
	}
	if err := k.awaitPartitions(ctx, t.Queues); err != nil {
		return sample{}, err
	}
	return drive(ctx, t, k.broker(), func(nth int, body []byte, done func(error)) {
		clients[nth].Produce(ctx, &kgo.Record{Topic: topic, Value: body}, func(_ *kgo.Record, err error) { done(err) })
	}, k.subscribe)
}

// subscribe reads all the partitions, without a group.
func (k *kafka) subscribe(ctx context.Context, deliver func([]byte)) error {
	client, err := k.newClient(kgo.ConsumeTopics(k.topic()))
	if err != nil {
		return err
	}
	go func() {
		defer client.Close()
		for ctx.Err() == nil { // the client retries after an error, and a message that never comes fails the run
			client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { deliver(r.Value) })
		}
	}()
	return nil
}

// awaitPartitions keeps a client's back-off from a partition that is not ready out of the run.
func (k *kafka) awaitPartitions(ctx context.Context, partitions int) error {
	return k.broker().await(ctx, func(ctx context.Context) error {
		return k.withClient(func(client *kgo.Client) error {
			records := make([]*kgo.Record, partitions)
			for i := range records {
				records[i] = &kgo.Record{Topic: k.topic(), Partition: int32(i)}
			}
			return client.ProduceSync(ctx, records...).FirstErr()
		}, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	})
}

func (k *kafka) reclaim(ctx context.Context) error {
	err := k.withClient(func(client *kgo.Client) error {
		_, err := kadm.NewClient(client).DeleteTopic(ctx, k.topic())
		return err
	})
	if err != nil {
		return err
	}
	return k.awaitDiskUse(ctx, "store", kafkaIdleDisk)
}
