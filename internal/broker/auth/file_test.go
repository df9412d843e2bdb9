package auth

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/uringmq/uringmq/test/harness"
)

const clean = `# 账号
globalWhiteRemoteAddresses:
  - 10.10.103.*
accounts:
  - accessKey: app
    secretKey: 012345678
    whiteRemoteAddress:
    admin: false
    defaultTopicPerm: DENY
    defaultGroupPerm: SUB
    topicPerms:
      - orders=PUB|SUB
      - audit=SUB
    groupPerms:
      - billing=DENY
`

func loadText(t *testing.T, text string) (*ACL, error) {
	return Load(harness.WriteFile(t, text), false)
}

func TestTheFileAsUsersSaveIt(t *testing.T) {
	for _, text := range []string{
		clean,
		"\ufeff" + strings.ReplaceAll(clean, "\n", "  \r\n"),
		strings.NewReplacer("PUB|SUB", " sub | pub", "DENY", "Deny", "false", "FALSE", "secretKey", "SecretKey", "audit=", "audit = ").Replace(clean),
		strings.Replace(clean, "- audit=SUB", "- audit=SUB\n      - '%RETRY%g=PUB|SUB'", 1) + "      - g=SUB",
		"---\n" + clean + "dataVersion:\n- counter: 1\n---\n",
	} {
		g, err := loadText(t, text)
		harness.Must(t, err)
		r := g.rules.Load()
		a := r.accounts["app"]
		may := func(action Action, name string) bool { return a.Allow(action, []byte(name)) == nil }
		if string(a.secret) != "012345678" || a.admin || !r.trusted.has(netip.MustParseAddr("10.10.103.7")) || g.AdmitsPublic() ||
			!may(Publish, "orders") || may(Publish, "audit") || !may(Subscribe, "audit") || may(Describe, "other") || may(UseGroup, "billing") || !may(UseGroup, "other") {
			t.Errorf("%q gave %+v", text, a)
		}
	}
}

func TestABadFileIsRefusedWithoutItsText(t *testing.T) {
	for words, text := range map[string]string{
		"not UTF-8":             clean + "# \xd5\xcb\xba\xc5",
		"no accounts":           "# hunter2",
		"line 6: the key is":    strings.Replace(clean, "secretKey: 012345678", "hunter2: x", 1),
		"needs quotes":          strings.Replace(clean, "012345678", "#hunter2", 1),
		"put it in quotes":      strings.Replace(clean, "012345678", "*hunter2", 1),
		"line 6: expected text": strings.Replace(clean, "012345678", "[hunter2]", 1),
		"line 8: admin is":      strings.Replace(clean, "false", "hunter2", 1),
		"line 13: a right is":   strings.Replace(clean, "audit=SUB", "audit=hunter2", 1),
		"no wildcards":          strings.Replace(clean, "audit=", "hunter2*=", 1),
		"another right":         strings.Replace(clean, "audit=", "orders=", 1),
		"the same accessKey":    clean + "  - {accessKey: app, secretKey: hunter2}",
		"second document":       clean + "---\naccounts: hunter2",
		"line 3: give address":  strings.Replace(clean, "10.10.103.*", "10.*.103.hunter2", 1),
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestAddressPatterns(t *testing.T) {
	for pattern, addressesInAndOut := range map[string][2]string{
		"10.0.0.1":          {"10.0.0.1", "10.0.0.10"},
		"10.0.*.*":          {"10.0.255.3", "10.1.0.0"},
		"10.0.0.5-9":        {"10.0.0.9", "10.0.0.50"},
		"10.0.1-2.*":        {"10.0.2.200", "10.0.3.1"},
		"10.0.0.{1, 5}":     {"10.0.0.5", "10.0.0.2"},
		"10.0.0.1,10.0.1.1": {"10.0.1.1", "10.0.0.2"},
		"10.0.0.0/8":        {"10.9.9.9", "11.0.0.0"},
		"fd00::1-ff":        {"fd00::a0", "10.0.0.1"},
	} {
		var list addresses
		harness.Must(t, list.add(pattern))
		if !list.has(netip.MustParseAddr(addressesInAndOut[0])) || list.has(netip.MustParseAddr(addressesInAndOut[1])) || list.isPublic() {
			t.Errorf("%s is wrong about %v", pattern, addressesInAndOut)
		}
	}
}
