package replica

import (
	"slices"
	"testing"
)

func TestAnUpgradedSlavesOldAddressDoesNotComeBack(t *testing.T) {
	var master, other membership
	master.admit(memberRecord{Node: Node{"127.0.0.1:40123", 7}, Version: oldestVersion})
	other.adopt(master.read().memberList)
	master.admit(memberRecord{Node: Node{"10.0.0.3:10911", 7}, Version: repairVersion})
	master.include(other.read().Members...)
	other.adopt(master.read().memberList)
	for _, m := range []*membership{&master, &other} {
		if got := m.others(); !slices.Equal(got, []string{"10.0.0.3:10911"}) {
			t.Errorf("the members are %v", got)
		}
	}
}

func TestASlaveThatMovesIsOneMemberAndOneThatIsCopiedIsTwo(t *testing.T) {
	var m membership
	for _, step := range []struct {
		caller  string
		running []Node
		want    []string
	}{
		{"a", nil, []string{"a"}},
		{"b", nil, []string{"b"}},
		{"c", []Node{{"b", 7}}, []string{"b", "c"}},
		{"a", nil, []string{"a", "b", "c"}},
	} {
		caller := Node{step.caller, 7}
		m.retireFormerAddress(caller, step.running)
		m.admit(memberRecord{Node: caller, Version: newestVersion})
		if got := m.others(); !slices.Equal(got, step.want) {
			t.Errorf("after %s has called, the members are %v", step.caller, got)
		}
	}
}

func TestARetirementLastsUntilTheStateShowsAReturn(t *testing.T) {
	var list memberList
	list.setState(State{Members: []string{"a", "b"}})
	list.retire("b")
	for i, step := range []struct {
		members []string
		want    bool
	}{{[]string{"a", "b"}, false}, {[]string{"a"}, false}, {[]string{"a", "b"}, true}} {
		list.setState(State{Members: step.members})
		if list.has("b") != step.want {
			t.Errorf("after step %d the members are %v", i, list.Members)
		}
	}
}
