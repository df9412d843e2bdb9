package client

import (
	"strings"
	"testing"
)

func TestListsOfNameServersAsPeopleTypeThem(t *testing.T) {
	for list, want := range map[string]string{
		"a:1": "a:1", " a:1; b:2;": "a:1 b:2", "a:1,[::1]:2 , a:1\n": "a:1 [::1]:2",
		" ; ": "the list of name servers is empty", "a:1;b": `the name server's address "b" is not host:port`,
		"a:65536": `the name server's address "a:65536" is not host:port`,
	} {
		addresses, err := ParseNamesrvs(list)
		got := strings.Join(addresses, " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		}
	}
}
