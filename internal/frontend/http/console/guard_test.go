package console

import (
	"encoding/json"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/uringmq/uringmq/internal/broker/auth"
	"github.com/uringmq/uringmq/test/harness"
)

var must = harness.Must

const accounts = `globalWhiteRemoteAddresses: [127.0.0.1]
accounts:
- {accessKey: root, secretKey: root-hunter2, admin: true}
- {accessKey: near, secretKey: near-hunter2, whiteRemoteAddress: 192.0.2.1}
`

// starting returns the console of a node that has no store yet. No socket is involved.
func starting(t *testing.T, acl *auth.ACL) *Console {
	return New(Config{
		BrokerName: "broker-a", Dir: t.TempDir(), ACL: acl, Hosts: []string{"", "MQ.example.com"}, Rejected: func(string) {}, Logger: slog.New(slog.DiscardHandler),
		State: func() State { return State{Phase: Starting} }, Replication: func() Replication { return Replication{} },
	})
}

func loadACL(t *testing.T) (acl *auth.ACL, path string) {
	path = harness.WriteFile(t, accounts)
	acl, err := auth.Load(path, false)
	must(t, err)
	return acl, path
}

type change func(*http.Request)

func from(address string) change       { return func(r *http.Request) { r.RemoteAddr = address } }
func host(name string) change          { return func(r *http.Request) { r.Host = name } }
func header(name, value string) change { return func(r *http.Request) { r.Header.Set(name, value) } }
func basic(user, secret string) change { return func(r *http.Request) { r.SetBasicAuth(user, secret) } }

func localRequest(path string, changes ...change) *http.Request {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	request.Host, request.RemoteAddr = "localhost:5557", "127.0.0.1:40000"
	for _, change := range changes {
		change(request)
	}
	return request
}

func get(c *Console, path string, changes ...change) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	c.ServeHTTP(response, localRequest(path, changes...))
	return response
}

func signIn(t *testing.T, c *Console, user string) change {
	var response struct{ Token string }
	must(t, json.Unmarshal(get(c, apiPrefix+"login", basic(user, user+"-hunter2")).Body.Bytes(), &response))
	return header("Authorization", "Bearer "+response.Token)
}

func TestWhoIsAdmitted(t *testing.T) {
	acl, _ := loadACL(t)
	open, secured := starting(t, nil), starting(t, acl)
	for name, c := range map[string]struct {
		change              change
		withoutACL, withACL bool
	}{
		"localhost":            {host("LocalHost.:5557"), true, true},
		"a loopback address":   {host("127.0.0.2"), true, true},
		"IPv6":                 {host("[::1]:5557"), true, true},
		"a mapped client":      {from("[::ffff:127.0.0.1]:1"), true, true},
		"another client":       {from("192.0.2.1:1"), false, true},
		"another address":      {host("192.0.2.7:5557"), false, true},
		"a name of its own":    {host("mq.EXAMPLE.com:443"), false, true},
		"another name":         {host("other.example:5557"), false, false},
		"localhost as a label": {host("localhost.other.example"), false, false},
		"an address as labels": {host("127.0.0.1.other.example"), false, false},
		"no name":              {host(""), false, false},
		"a proxy":              {header("X-Forwarded-For", "192.0.2.1"), false, true},
		"a proxy by RFC 7239":  {header("Forwarded", "for=192.0.2.1"), false, true},
		"a proxy by HTTP/1.0":  {func(r *http.Request) { r.ProtoMinor = 0 }, false, true},
	} {
		for _, path := range []string{"/", "/console/assets/js/main.js", apiPrefix + "node"} {
			for console, want := range map[*Console]bool{open: c.withoutACL, secured: c.withACL} {
				if got := get(console, path, c.change).Code; got != map[bool]int{true: http.StatusOK, false: http.StatusForbidden}[want] {
					t.Errorf("%s got %d for %s; with an ACL: %v", name, got, path, console == secured)
				}
			}
		}
	}
}

func TestHostNamesAsPeopleGiveThem(t *testing.T) {
	for text, isValid := range map[string]bool{"mq.example.com": true, "": false, "mq:5557": false, "https://mq": false, "*.example.com": false} {
		if _, err := ParseHost(text); (err == nil) != isValid {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestAnotherSiteMayLinkToThePageButGetsNoData(t *testing.T) {
	c := starting(t, nil)
	for _, site := range []string{"cross-site", "same-site"} {
		if page, data := get(c, "/", header("Sec-Fetch-Site", site)), get(c, apiPrefix+"node", header("Sec-Fetch-Site", site)); page.Code != 200 || data.Code != 403 {
			t.Errorf("%s got %d and %d", site, page.Code, data.Code)
		}
	}
}

func TestEveryResponseIsProtected(t *testing.T) {
	c := starting(t, nil)
	post := func(r *http.Request) { r.Method = http.MethodPost }
	for _, want := range []struct {
		response *httptest.ResponseRecorder
		status   int
	}{
		{get(c, "/"), 200}, {get(c, apiPrefix+"overview"), 200}, {get(c, apiPrefix+"topics"), 503}, {get(c, "/", host("other.example")), 403},
		{get(c, "/console/assets/js/"), 404}, {get(c, apiPrefix+"node", post), 405},
	} {
		h := want.response.Header()
		if policy := h.Get("Content-Security-Policy"); want.response.Code != want.status || !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") ||
			!strings.Contains(policy, "frame-ancestors 'none'") || h.Get("Cache-Control") != "no-store" || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("got %d, want %d, with %v", want.response.Code, want.status, h)
		}
	}
}

func TestEverythingNeedsALogin(t *testing.T) {
	acl, _ := loadACL(t)
	c := starting(t, acl)
	ofAnotherProcess := signIn(t, starting(t, acl), "root")
	for _, name := range []string{"overview", "replicas", "topics", "groups", "lags", "topic", "queues", "group", "members", "filters", "messages", "login"} {
		// The first two come from addresses on white lists.
		for i, changes := range [][]change{nil, {from("192.0.2.1:1"), basic("near", "")}, {basic("root", "wrong")}, {header("Authorization", "Bearer AAAA")}, {ofAnotherProcess}} {
			if got := get(c, apiPrefix+name, changes...); got.Code != http.StatusUnauthorized {
				t.Errorf("caller %d got %d for %s", i, got.Code, name)
			}
		}
	}
	if got := get(c, apiPrefix+"node").Body.String(); got != `{"needs_login":true}`+"\n" {
		t.Errorf("a stranger learned %s", got)
	}
	if admin, plain := get(c, apiPrefix+"overview", signIn(t, c, "root")), get(c, apiPrefix+"overview", signIn(t, c, "near")); admin.Code != 200 || plain.Code != 403 {
		t.Errorf("an admin got %d, and a plain user %d", admin.Code, plain.Code)
	}
}

func TestATokenEndsWithItsTimeOrItsSecret(t *testing.T) {
	acl, path := loadACL(t)
	c := starting(t, acl)
	root, near := localRequest("/", signIn(t, c, "root")), localRequest("/", signIn(t, c, "near"))
	isValid := func(request *http.Request, after time.Duration) bool {
		_, err := c.tokens.user(request, time.Now().Add(after))
		return err == nil
	}
	if !isValid(root, tokenLifetime-time.Hour) || isValid(root, tokenLifetime) {
		t.Error("a token does not last for its lifetime")
	}
	must(t, os.WriteFile(path, []byte(strings.Replace(accounts, "root-hunter2", "root-hunter3", 1)), 0o600))
	must(t, acl.Reload())
	if isValid(root, 0) || !isValid(near, 0) {
		t.Error("a new secret must end its user's tokens, and no others")
	}
}

func TestAStartingNodeSaysSo(t *testing.T) {
	c := starting(t, nil)
	c.history.sample(time.Now(), c.config.State())
	for name, words := range map[string]string{"node": `"phase":"starting"`, "overview": `"heap":`, "replicas": `"log_end":null`, "groups": "serves no clients"} {
		if got := get(c, apiPrefix+name).Body.String(); !strings.Contains(got, words) {
			t.Errorf("%s is %s", name, got)
		}
	}
}

func TestTheFilesParseNoMarkupAndNameNoOtherHost(t *testing.T) {
	c, forbidden := starting(t, nil), regexp.MustCompile(`(inner|outer|Adjacent)HTML|document\.write|\beval\(|https?://`)
	must(t, fs.WalkDir(embedded, "assets", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		response := get(c, strings.Replace("/console/"+name, "/console/assets/index.html", "/", 1))
		if found := forbidden.FindString(strings.ReplaceAll(response.Body.String(), "http://www.w3.org/2000/svg", "")); found != "" || response.Code != 200 {
			t.Errorf("%s has status %d, and %q", name, response.Code, found)
		}
		return nil
	}))
}
