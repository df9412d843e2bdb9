package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/broker/errs"
)

const (
	apiPrefix = "/console/api/"
	// These bound the requests that are served at once, and with them the responses in memory. A search reads the disk, so it has its own turns.
	maxQueries, maxSearches = 16, 2
	// queryTimeout is how long a request waits for its turn and for the disk.
	queryTimeout = 5 * time.Second
)

var (
	errNoBroker = errors.New("this node serves no clients now, so it has no topics or groups to show")
	errBusy     = errors.New("the broker has not responded in " + queryTimeout.String() + ": its disk is slow, or the console has too many requests")
)

// A query is a request whose user is known.
type query struct {
	ctx    context.Context
	user   *auth.Principal
	params url.Values
	state  State
}

func (q *query) broker() (*broker.Broker, error) {
	if q.state.Broker == nil {
		return nil, errNoBroker
	}
	return q.state.Broker, nil
}

// number returns a parameter that is from low to high, or fallback if it is not given.
func (q *query) number(name string, fallback, low, high int64) (int64, error) {
	text := q.params.Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < low || n > high {
		return 0, errs.Invalid.Errorf("%s is %.20q: it must be a number from %d to %d", name, text, low, high)
	}
	return n, nil
}

func (c *Console) routeAPI() {
	for name, handler := range map[string]http.HandlerFunc{
		"login":    c.login,
		"node":     c.node,
		"overview": serve(c, c.queries, c.overview),
		"replicas": serve(c, c.queries, c.replicas),
		"topics":   serve(c, c.queries, c.topics),
		"groups":   serve(c, c.queries, c.groups),
		"lags":     serve(c, c.queries, c.lags),
		"topic":    serve(c, c.queries, topic),
		"queues":   serve(c, c.queries, queues),
		"group":    serve(c, c.queries, group),
		"members":  serve(c, c.queries, members),
		"filters":  serve(c, c.queries, filters),
		"messages": serve(c, c.searches, messages),
	} {
		c.routes.Handle("GET "+apiPrefix+name, handler)
	}
}

// serve responds to the users who have signed in, each in its turn.
func serve[T any](c *Console, turns chan struct{}, respond func(*query) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		user, err := c.tokens.user(request, time.Now())
		if err != nil {
			c.fail(w, request, nil, err)
			return
		}
		ctx, cancel := context.WithTimeout(request.Context(), queryTimeout)
		defer cancel()
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-ctx.Done():
			c.fail(w, request, user, errBusy)
			return
		}
		response, err := respond(&query{ctx, user, request.URL.Query(), c.config.State()})
		if err != nil {
			c.fail(w, request, user, err)
			return
		}
		writeJSON(w, http.StatusOK, response)
	}
}

// fail responds with an error. User is nil only with the errors of a login.
func (c *Console) fail(w http.ResponseWriter, request *http.Request, user *auth.Principal, err error) {
	status := http.StatusInternalServerError
	switch kind := errs.KindOf(err); {
	case errors.Is(err, errNeedsLogin), errors.Is(err, errWrongLogin):
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Bearer realm="uringmq"`) // With Basic, the browser would open a dialog of its own.
		c.reject(request, err)
	case errors.Is(err, errBusy), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		status, err = http.StatusServiceUnavailable, errBusy
	case errors.Is(err, errNoBroker), kind == errs.Stopping, kind == errs.ColdReadLimit:
		status = http.StatusServiceUnavailable
	case kind == errs.Invalid:
		status = http.StatusBadRequest
	case kind == errs.Unauthorized:
		status = http.StatusForbidden
	case kind == errs.TopicNotFound, kind == errs.GroupNotFound, kind == errs.MessageNotFound:
		status = http.StatusNotFound
	case user.Allow(auth.ReadMetrics, nil) != nil: // The cause can name another topic's files.
		c.config.Logger.Warn("a request for the console has failed", "error", err)
		err = errors.New("the broker has failed to respond, and its log says why")
	}
	writeJSON(w, status, map[string]string{"error": escape.Line(err.Error())})
}

func writeJSON[T any](w http.ResponseWriter, status int, response T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(response) // The client may be gone.
}
