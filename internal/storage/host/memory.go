package host

import "github.com/KimMachineGun/automemlimit/memlimit"

// Memory is the default budget of a process: the cgroup's limit, or else half of the machine's memory. It is 0 if unknown.
func Memory() int64 {
	machine, _ := memlimit.FromSystem() // 0 if unknown
	if limit, err := memlimit.FromCgroup(); err == nil && limit < machine {
		return int64(limit)
	}
	return int64(machine / 2)
}
