package replica

import "testing"

func TestAnUpgradedSlavesOldAddressDoesNotComeBack(t *testing.T) {
	var master, other roster
	master.admit(membership{Node: Node{"127.0.0.1:40123", 7}, Version: oldestVersion})
	other.adopt(master.list())
	master.admit(membership{Node: Node{"10.0.0.3:10911", 7}, Version: mendingVersion})
	master.include(other.read().Members...)
	other.adopt(master.list())
	for _, r := range []*roster{&master, &other} {
		if members := r.read().Members; len(members) != 1 || members[0].Address != "10.0.0.3:10911" {
			t.Errorf("the members are %v", members)
		}
	}
}
