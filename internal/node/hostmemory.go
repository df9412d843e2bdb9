package node

import "github.com/KimMachineGun/automemlimit/memlimit"

// HostMemory is the default budget of a process: the cgroup's limit, or else half of the machine's memory. It is 0 if unknown.
func HostMemory() int64 {
	machine, _ := memlimit.FromSystem()
	if limit, err := memlimit.FromCgroup(); err == nil && limit < machine {
		return int64(limit)
	}
	return int64(machine / 2)
}
