package grpc

import (
	"encoding/json"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/uringmq/uringmq/internal/broker/groups"
	"github.com/uringmq/uringmq/internal/broker/pop"
	"github.com/uringmq/uringmq/internal/broker/timers"
	"github.com/uringmq/uringmq/internal/frontend/grpc/api"
)

// retryPolicy has the pauses with which a push consumer gives back a message that has failed: its group's, or else the delay levels.
func retryPolicy(config *groups.Config, levels timers.Levels) *api.RetryPolicy {
	attempts := min(max(config.RetryMaxTimes, 0), math.MaxInt32-1) + 1
	// The times are in milliseconds. The defaults are RocketMQ's.
	own := struct {
		Type        string `json:"type"`
		Exponential struct {
			Initial, Max int64
			Multiplier   float32
		} `json:"exponentialRetryPolicy"`
		Customized struct{ Next []int64 } `json:"customizedRetryPolicy"`
	}{}
	own.Exponential.Initial, own.Exponential.Max, own.Exponential.Multiplier = 5000, (2 * time.Hour).Milliseconds(), 2
	_ = json.Unmarshal(config.RetryPolicy, &own) // What cannot be read keeps its default.
	if e := own.Exponential; own.Type == "EXPONENTIAL" {
		return exponential(attempts, retryPause(e.Initial), retryPause(e.Max), max(e.Multiplier, 1))
	}
	pauses := own.Customized.Next
	if len(pauses) == 0 {
		for level := range strings.Fields(levels.String()) {
			pauses = append(pauses, levels.After(time.UnixMilli(0), int64(level+1)))
		}
	}
	backoff := new(api.CustomizedBackoff)
	for _, millis := range pauses {
		backoff.Next = append(backoff.Next, durationpb.New(retryPause(millis)))
	}
	return &api.RetryPolicy{MaxAttempts: attempts, Strategy: &api.RetryPolicy_CustomizedBackoff{CustomizedBackoff: backoff}}
}

// retryPause keeps a pause to what an invisible time can be.
func retryPause(millis int64) time.Duration {
	return time.Duration(min(max(millis, 0), pop.MaxInvisible.Milliseconds())) * time.Millisecond
}

func exponential(attempts int32, first, last time.Duration, multiplier float32) *api.RetryPolicy {
	backoff := &api.ExponentialBackoff{Initial: durationpb.New(first), Max: durationpb.New(last), Multiplier: multiplier}
	return &api.RetryPolicy{MaxAttempts: attempts, Strategy: &api.RetryPolicy_ExponentialBackoff{ExponentialBackoff: backoff}}
}

// maxListedPauses is where the list for an exponential policy ends. Clients repeat the last pause.
const maxListedPauses = 64

// understood returns the nearest policy that the client follows. Given another kind, Node retries without a pause and
// makes a dead letter of an ordered message at its first failure, and Python goes by a count of attempts of its own.
func (r *call) understood(policy *api.RetryPolicy) *api.RetryPolicy {
	switch r.client.library.Language {
	case "PYTHON":
		return asList(policy)
	case nodeLanguage:
		scale := int64(1)
		if r.isEarlyNode() { // It takes a pause's seconds for milliseconds.
			scale = 1000
		}
		return asExponential(policy, scale)
	}
	return policy
}

func asList(policy *api.RetryPolicy) *api.RetryPolicy {
	e := policy.GetExponentialBackoff()
	if e == nil {
		return policy
	}
	list, pause, last := new(api.CustomizedBackoff), float64(e.GetInitial().AsDuration()), float64(e.GetMax().AsDuration())
	for range min(policy.GetMaxAttempts(), maxListedPauses) {
		pause = min(pause, last)
		list.Next = append(list.Next, durationpb.New(time.Duration(pause)))
		pause *= float64(e.GetMultiplier())
	}
	return &api.RetryPolicy{MaxAttempts: policy.GetMaxAttempts(), Strategy: &api.RetryPolicy_CustomizedBackoff{CustomizedBackoff: list}}
}

// asExponential has a list's pauses double from its first to its last.
func asExponential(policy *api.RetryPolicy, scale int64) *api.RetryPolicy {
	e := policy.GetExponentialBackoff()
	if list := policy.GetCustomizedBackoff().GetNext(); len(list) > 0 {
		e = &api.ExponentialBackoff{Initial: list[0], Max: list[len(list)-1], Multiplier: 2}
	}
	scaled := func(pause *durationpb.Duration) time.Duration {
		return time.Duration(int64(pause.AsDuration()) * scale)
	}
	return exponential(policy.GetMaxAttempts(), scaled(e.GetInitial()), scaled(e.GetMax()), e.GetMultiplier())
}
