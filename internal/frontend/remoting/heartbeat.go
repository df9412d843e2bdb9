package remoting

import (
	"encoding/json"
	"fmt"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

func heartbeat(s *session, r request) error {
	var body struct {
		ClientID  string               `json:"clientID"`
		Producers []groups.Declaration `json:"producerDataSet"`
		Consumers []groups.Declaration `json:"consumerDataSet"`
		// WithoutSubscriptions comes from a client that once met a broker that remembers them.
		WithoutSubscriptions bool `json:"withoutSub"`
	}
	if err := json.Unmarshal(r.Body, &body); err != nil {
		return errs.Invalid.Errorf("the heartbeat's body is not valid: %v", err)
	}
	beat := broker.Heartbeat{
		ClientID: body.ClientID, Consumers: body.Consumers,
		Library: groups.Library{Protocol: protocol, Language: r.Language(), Version: r.Version, VersionName: versionName(r.Version)},
	}
	for i := range beat.Consumers {
		dropPopRetries(&beat.Consumers[i])
	}
	for _, p := range body.Producers {
		beat.Producers = append(beat.Producers, p.Group)
	}
	var fields []wire.Field
	if body.WithoutSubscriptions {
		beat.Consumers, fields = nil, []wire.Field{wire.TextField("IS_SUB_CHANGE", "true")} // The client then sends them again.
	}
	if err := s.core.Heartbeat(&s.deadline, r.user, &beat); err != nil {
		return err
	}
	return s.respond(r, nil, fields...)
}

// From 4.0.0 to 5.9.9, RocketMQ numbers every version with one digit in each part, each after its snapshot.
const firstVersion, lastVersion = 212, 611

func versionName(number int32) string {
	switch {
	case number < firstVersion:
		return "lower_version"
	case number > lastVersion:
		return "higher_version"
	}
	n := 400 + (number-firstVersion)/2
	name := fmt.Sprintf("v%d_%d_%d", n/100, n/10%10, n%10)
	if number%2 == 0 {
		name += "_snapshot"
	}
	return name
}

func unregister(s *session, r request) error {
	s.core.Leave(string(r.Field("producerGroup")), string(r.Field("consumerGroup")))
	return s.respond(r, nil)
}

func checkClientConfig(s *session, r request) error {
	var body struct {
		Subscription groups.Subscription `json:"subscriptionData"`
	}
	if err := decodeBody(r, &body); err != nil {
		return err
	}
	if err := s.core.Consumer.CheckFilter(&body.Subscription); err != nil {
		return err
	}
	return s.respond(r, nil)
}
