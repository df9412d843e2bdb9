package grpc

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/uringmq/uringmq/internal/base/logs"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
	"github.com/uringmq/uringmq/internal/frontend/grpc/server"
)

const (
	// maxRequestSize bounds any request but a send, which may have so much beside its bodies.
	maxRequestSize = 1 << 20
	// repeatInterval is how often the same error is logged for one connection.
	repeatInterval = time.Minute
)

// A method is one RPC of the API.
type method struct {
	// fullName is as on the wire, and name as in the metrics and the log.
	fullName, name string
	// handle sends the responses of a call that succeeds.
	handle func(*call) error
}

var methods = []method{
	{api.MessagingService_SendMessage_FullMethodName, "send_message", send},
	{api.MessagingService_AckMessage_FullMethodName, "ack_message", ack},
	{api.MessagingService_ReceiveMessage_FullMethodName, "receive_message", receive},
	{api.MessagingService_ChangeInvisibleDuration_FullMethodName, "change_invisible_duration", changeInvisible},
	{api.MessagingService_ForwardMessageToDeadLetterQueue_FullMethodName, "forward_message_to_dead_letter_queue", deadLetter},
	{api.MessagingService_EndTransaction_FullMethodName, "end_transaction", endTransaction},
	{api.MessagingService_RecallMessage_FullMethodName, "recall_message", recall},
	{api.MessagingService_QueryRoute_FullMethodName, "query_route", queryRoute},
	{api.MessagingService_QueryAssignment_FullMethodName, "query_assignment", queryAssignment},
	{api.MessagingService_Heartbeat_FullMethodName, "heartbeat", heartbeat},
	{api.MessagingService_NotifyClientTermination_FullMethodName, "notify_client_termination", terminate},
	{api.MessagingService_Telemetry_FullMethodName, "telemetry", telemetry},
}

// A connection is the server.Session of one.
type connection struct {
	*frontEnd
	conn      *server.Conn
	storeHost netip.AddrPort

	mu sync.Mutex
	// known has the clients that have called on it.
	known map[clientKey]*client
	// renewedAt says when each was last sent messages whose leases the broker renews.
	renewedAt map[*client]time.Time
	// lastError is the last that was logged, at loggedAt.
	lastError string
	loggedAt  time.Time
}

func (f *frontEnd) open(conn *server.Conn) server.Session {
	c := &connection{frontEnd: f, conn: conn, storeHost: f.StoreHost, known: map[clientKey]*client{}, renewedAt: map[*client]time.Time{}}
	if f.StoreHost.Addr().IsUnspecified() {
		c.storeHost = netip.AddrPortFrom(conn.Local.Addr(), f.StoreHost.Port())
	}
	return c
}

// Close implements server.Session.
func (c *connection) Close() {
	for _, known := range c.known {
		// The last responses may not have arrived. A client with another connection would have those messages renewed for hours.
		if time.Since(c.renewedAt[known]) < clientTimeout {
			c.clients.remove(known)
		} else {
			c.clients.release(known)
		}
	}
}

func (c *connection) noteRenewed(holder *client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renewedAt[holder] = time.Now()
}

// A call is what a handler gets.
type call struct {
	*connection
	rpc     *server.Call
	user    *auth.Principal
	client  *client
	method  int
	arrived time.Time
	// code is that of the status which the call has sent, and isParked says that it has waited for messages.
	code     api.Code
	isParked bool
}

// Handle implements server.Session.
func (c *connection) Handle(rpc *server.Call) error {
	r := &call{connection: c, rpc: rpc, arrived: time.Now()}
	r.method = slices.IndexFunc(methods, func(m method) bool { return m.fullName == rpc.Method })
	if r.method < 0 {
		err := api.Code_UNSUPPORTED.Errorf("the broker does not support the call %.128q", rpc.Method)
		r.code = r.report("unsupported", err).Code
		r.count()
		return status.Error(codes.Unimplemented, err.Error())
	}
	err := r.admit()
	if err == nil {
		err = methods[r.method].handle(r)
	}
	if err != nil {
		err = r.fail(err)
	}
	r.count()
	return err
}

func (r *call) admit() (err error) {
	if err := r.rpc.Admission(); err != nil {
		return err
	}
	if r.ctx.Err() != nil {
		return errStopping
	}
	if r.user, err = r.authenticate(); err != nil {
		return err
	}
	r.client, err = r.findClient()
	return err
}

// fail tells the client of an error, and returns the call's gRPC status.
func (r *call) fail(err error) error {
	if r.rpc.Err() != nil { // The client has left.
		r.code = api.Code_CODE_UNSPECIFIED
		return r.rpc.Err()
	}
	failure, hasResponded := r.report(methods[r.method].name, err), r.code != api.Code_CODE_UNSPECIFIED
	r.code = failure.Code
	isTelemetry := r.rpc.Method == api.MessagingService_Telemetry_FullMethodName
	// A client takes the responses of a stream that ends well for complete.
	if !hasResponded || isTelemetry {
		if err := r.rpc.Send(&api.Outcome{Status: failure}); err == nil && !isTelemetry {
			return nil
		}
	}
	return status.Error(transportCode(failure.Code), failure.Message)
}

// report counts and logs a failure, since many clients hide it from their users.
func (r *call) report(name string, err error) *api.Status {
	failure, cause := translate(err)
	if cause != "" {
		r.meters.Refusals.Count(cause)
	}
	if isOrdinary(failure.Code) || errors.Is(err, errStopping) || r.isRepeat(failure.Message) {
		return failure
	}
	r.settings.Logger.LogAttrs(logs.WithKind(context.Background(), uint(r.method+1)*100_000+uint(failure.Code)), slog.LevelWarn, "refusing a request",
		slog.String("client", r.conn.Remote.String()), slog.String("request", name), slog.Int("response", int(failure.Code)), slog.String("error", failure.Message))
	return failure
}

func (c *connection) isRepeat(cause string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cause == c.lastError && time.Since(c.loggedAt) < repeatInterval {
		return true
	}
	c.lastError, c.loggedAt = cause, time.Now()
	return false
}

var errStopping = errs.Stopping.Errorf("the broker is stopping, or is no longer the leader: try again")

// read takes the call's one request.
func (r *call) read(request proto.Message) error { return r.readUpTo(request, maxRequestSize) }

func (r *call) readUpTo(request proto.Message, limit int) error {
	err := r.rpc.Receive(request, limit)
	if errors.Is(err, io.EOF) {
		return api.Code_BAD_REQUEST.Errorf("the call has no request")
	}
	return err
}

// A response has a status.
type response interface {
	proto.Message
	GetStatus() *api.Status
}

// respond sends the response that has the call's status.
func (r *call) respond(message response) error {
	err := r.rpc.Send(message)
	if err == nil {
		r.code = message.GetStatus().GetCode()
	}
	return err
}

// statusOK must not be changed.
var statusOK = &api.Status{Code: api.Code_OK, Message: "OK"}

func (r *call) succeed() error { return r.respond(&api.Outcome{Status: statusOK}) }
