package grpc

import (
	"cmp"
	"errors"
	"io"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/frontend/grpc/server"
)

// telemetry answers a client's settings, and sends it the checks of its transactions, for as long as the stream lasts.
func telemetry(r *call) error {
	checks := newCheckQueue(r.conn.Memory)
	defer checks.close()
	defer r.client.detach(checks)
	_ = r.client.attach(r.timeout.begin(), r.user, checks) // Its settings will follow, and get any error.
	for {
		var err error
		select {
		case <-r.rpc.Arrived():
			err = r.takeCommand()
		case <-checks.ready:
			err = r.sendChecks(checks)
		case <-r.rpc.Done():
			return r.rpc.Err()
		case <-r.client.ctx.Done():
			err = io.EOF
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (r *call) takeCommand() (err error) {
	defer r.rpc.Forget()
	var command api.TelemetryCommand
	if err := r.rpc.TryReceive(&command, maxRequestSize); errors.Is(err, server.ErrNothingYet) {
		return nil
	} else if err != nil {
		return err
	}
	r.client.calls.Add(1)
	settings := command.GetSettings()
	if settings == nil { // The other commands answer requests that this broker never makes.
		return nil
	}
	if r.user, err = r.authenticate(); err != nil { // The stream may be older than the ACL.
		return err
	}
	if err := r.applySettings(settings); err != nil {
		return err
	}
	return r.respond(&api.TelemetryCommand{Status: statusOK, Command: &api.TelemetryCommand_Settings{Settings: settings}})
}

func heartbeat(r *call) error {
	var request api.HeartbeatRequest
	if err := r.read(&request); err != nil {
		return err
	}
	// Early releases of Java's producer name no type.
	isConsumer, err := checkClientType(cmp.Or(request.GetClientType(), api.ClientType_PRODUCER))
	if err != nil {
		return err
	}
	var group string
	if isConsumer {
		if group, err = groupName(request.GetGroup()); err != nil {
			return err
		}
	}
	ctx := r.timeout.begin()
	err = r.client.changeRole(ctx, r.user, func(old role) role {
		if isConsumer && old.consumer.Group != group {
			old.consumer = declare(group, request.GetClientType() == api.ClientType_PUSH_CONSUMER, []groups.Subscription{})
		}
		return old
	})
	if err != nil {
		return err
	}
	return r.succeed()
}

func checkClientType(t api.ClientType) (isConsumer bool, err error) {
	switch t {
	case api.ClientType_PRODUCER:
		return false, nil
	case api.ClientType_PUSH_CONSUMER, api.ClientType_SIMPLE_CONSUMER:
		return true, nil
	}
	return false, api.Code_UNRECOGNIZED_CLIENT_TYPE.Errorf("the client's type is %v: the broker serves producers, push consumers and simple consumers", t)
}

func terminate(r *call) error {
	if err := r.read(new(api.NotifyClientTerminationRequest)); err != nil {
		return err
	}
	r.clients.remove(r.client)
	return r.succeed()
}
