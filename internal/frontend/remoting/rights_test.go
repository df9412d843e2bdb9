package remoting_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/internal/broker"
	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/frontend/remoting"
	"github.com/uringmq/uringmq/internal/frontend/remoting/client"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
	"github.com/uringmq/uringmq/test/harness"
)

// needNoRight has the requests that any user may make, each with the reason.
var needNoRight = map[int]string{
	wire.UnregisterClient:  "it concerns only its own connection",
	wire.CheckClientConfig: "it only compiles a filter",
	wire.SendReply:         "a reply is not stored, and its requester takes only the one that it waits for",
	wire.SendReplyV2:       "it is a reply too",
}

// validRequest has the fields and the body of every request at once.
func validRequest(code int, message, half string) client.Request {
	const body = `{"clientID":"c","clientId":"c","consumerGroup":"g","groupName":"g","topic":"t","mode":"PULL","mqSet":[{"topic":"t"}],
		"consumerDataSet":[{"groupName":"g"}],"subscriptionData":{"subString":"a"},"strategyName":"AVG","acks":[{"c":"g","t":"t","b":"AQ=="}],
		"topicConfigList":[{"topicName":"t","readQueueNums":4,"writeQueueNums":4,"perm":6}],"groupConfigList":[{"groupName":"g"}]}`
	logOffset, _ := strconv.Atoi(message) // The rig has spelled it.
	r := request(code, body,
		"topic", "t", "b", "t", "queueId", "0", "readQueueNums", "4", "writeQueueNums", "4", "consumerGroup", "g", "group", "g", "groupName", "g",
		"queueOffset", "0", "maxMsgNums", "1", "commitOffset", "0", "timestamp", "0", "key", "k", "index", "0", "count", "1",
		"offset", message, "commitLogOffset", half, "commitOrRollback", "0", "producerGroup", "p", "msgId", fmt.Sprintf("%032X", logOffset),
		"clientId", "absent", "clientAddr", "absent", "statsName", "TOPIC_PUT_NUMS", "statsKey", "t", "recallHandle", "h",
		"invisibleTime", "1", "extraInfo", "0 1 1 0 0 b 0 0")
	if code == wire.SendBatch {
		r.Body = []byte("\x00\x00\x00\x17" + strings.Repeat("\x00", 15) + "\x01b\x00\x00")
	}
	return r
}

// The core authorizes each request by itself, so this is what finds a handler that forgets to ask.
func TestEveryRequestNeedsARight(t *testing.T) {
	const accounts = "accounts:\n- {accessKey: root, secretKey: root-hunter2, admin: true}\n- {accessKey: idle, secretKey: idle-hunter2}\n"
	path := harness.WriteFile(t, accounts+"globalWhiteRemoteAddresses: [127.0.0.1]")
	acl, err := auth.Load(path, false)
	must(t, err)
	r := newRig(t, 0, func(c *broker.Config) { c.ACL = acl })
	half := r.send("t", "TRAN_MSG=true PGROUP=p")
	must(t, os.WriteFile(path, []byte(accounts), 0o600))
	must(t, acl.Reload())

	codes := append(remoting.HandledCodes(), wire.SendMessage, wire.SendMessageV2, wire.SendBatch, wire.PullMessage, wire.LitePullMessage)
	slices.Sort(codes)
	call := func(user string, code int) (isDenied bool, response *wire.Command) {
		response, err := r.conn.RoundTrip(t.Context(), validRequest(code, r.handle, half).Signed(identity.Credentials{User: user, Secret: []byte(user + "-hunter2")}))
		must(t, err)
		return response.Code == wire.NoPermission && strings.Contains(string(response.Remark), fmt.Sprintf("user %q needs", user)), response
	}
	for _, code := range codes {
		if isDenied, response := call("idle", code); isDenied != (needNoRight[code] == "") {
			t.Errorf("%s by a user with no rights got %d %q", wire.RequestName(code), response.Code, response.Remark)
		}
	}
	// The right comes before the work, so the user learns neither what is wrong with a list nor what is at an offset.
	for _, early := range []client.Request{
		request(wire.CreateTopics, "{}"), request(wire.PutGroups, "{}"),
		request(wire.ConsumeDirectly, "", "consumerGroup", "g", "clientId", "c", "msgId", fmt.Sprintf("%032X", 1<<40)),
	} {
		response, err := r.conn.RoundTrip(t.Context(), early.Signed(identity.Credentials{User: "idle", Secret: []byte("idle-hunter2")}))
		must(t, err)
		if response.Code != wire.NoPermission || !strings.Contains(string(response.Remark), "needs admin") {
			t.Errorf("%s by a user with no rights got %d %q", wire.RequestName(early.Code), response.Code, response.Remark)
		}
	}
	// An admin shows that the fields are valid.
	for _, code := range codes {
		if isDenied, response := call("root", code); isDenied || response.Code == wire.BadParameter || response.Code == wire.IllegalMessage {
			t.Errorf("%s by an admin got %d %q", wire.RequestName(code), response.Code, response.Remark)
		}
	}
}
