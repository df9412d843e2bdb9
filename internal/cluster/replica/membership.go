package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	rosterName = "replicas"
	// maxMembers bounds the nodes that are remembered. The one that connected longest ago goes first.
	maxMembers = 32
)

// A membership is a node that has been in the set, and is waited for until an operator retires it.
type membership struct {
	Node
	// Version is the newest of the protocol that it spoke, or 0 if that is unknown.
	Version int
	// WasMaster is set if the node last ran as a master. Another master has then replaced it, and does not wait for it.
	WasMaster bool `json:",omitempty"`
}

// A rosterFile is what a node remembers of its set, beside its log.
type rosterFile struct {
	// Set and Address keep a directory that was copied or moved from speaking for the old node.
	Set, Address string
	Members      []membership
	Retired      []string
	// State and Revision are the newest that were read from the ledger.
	State    State
	Revision int64
	// Term is that of the last leader with whose log this one was aligned.
	Term int64
	// Master is the address of the master that the node last followed as a slave.
	Master string
	// SyncEpochs are the last epochs that the node began as a synchronous master.
	SyncEpochs []uint64 `json:",omitempty"`
}

type roster struct {
	mu     sync.Mutex
	file   rosterFile
	loaded bool
	saved  string
	// saveMu orders the writes of the file.
	saveMu wait.SlowLock
}

func (r *roster) read() rosterFile {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.file
}

// change must replace the file's lists, which readers share.
func (r *roster) change(do func(*rosterFile)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do(&r.file)
}

func lastOf[T membership | string | uint64](list []T) []T { return list[max(len(list)-maxMembers, 0):] }

// admit remembers a node that has connected.
func (r *roster) admit(member membership) {
	r.change(func(f *rosterFile) {
		var others []membership
		retired := slices.DeleteFunc(slices.Clone(f.Retired), func(address string) bool { return address == member.Address })
		for _, old := range f.Members {
			switch {
			case old.Address == member.Address:
			case old.Version == oldestVersion && old.Incarnation == member.Incarnation:
				// A slave of version 1 that has no port of its own gives another address at each start. Others may still list this one.
				retired = append(retired, old.Address)
			default:
				others = append(others, old)
			}
		}
		f.Members, f.Retired = lastOf(append(others, member)), lastOf(retired)
	})
}

// retireFormerAddress retires the member whose directory now calls from a new address. If
// that member is running, or calls later, the directory was copied, and both are members.
func (r *roster) retireFormerAddress(n Node, isRunning func(Node) bool) {
	r.change(func(f *rosterFile) {
		i := slices.IndexFunc(f.Members, func(m membership) bool { return m.Incarnation == n.Incarnation && !m.WasMaster })
		if i >= 0 && !f.lists(n.Address) && !slices.Contains(f.Retired, n.Address) && !isRunning(f.Members[i].Node) {
			f.retire(f.Members[i].Address)
		}
	})
}

func (f *rosterFile) retire(address string) {
	f.Members = slices.DeleteFunc(slices.Clone(f.Members), func(old membership) bool { return old.Address == address })
	f.Retired = lastOf(append(slices.Clip(f.Retired), address))
}

// include adds the members that are new, unless they were retired.
func (r *roster) include(members ...membership) {
	r.change(func(f *rosterFile) {
		for _, member := range members {
			if !f.lists(member.Address) && !slices.Contains(f.Retired, member.Address) {
				f.Members = lastOf(append(slices.Clip(f.Members), member))
			}
		}
	})
}

func (f *rosterFile) lists(address string) bool {
	return slices.ContainsFunc(f.Members, func(m membership) bool { return m.Address == address })
}

// A memberList is what a leader tells its followers of the roster.
type memberList struct {
	Members []membership
	Retired []string
	// State and Revision spare a follower the wait for its next reading of the ledger, which may never come.
	State    State
	Revision int64
}

func (r *roster) list() memberList {
	f := r.read()
	return memberList{f.Members, f.Retired, f.State, f.Revision}
}

// adopt keeps what the leader does not know, since that one may have started on an empty directory.
func (r *roster) adopt(list memberList) {
	own := r.read().Members
	r.change(func(f *rosterFile) { f.Members, f.Retired = lastOf(list.Members), lastOf(list.Retired) })
	r.include(own...)
}

// others are the addresses of the other members.
func (m *Member) others() (addresses []string) {
	for _, member := range m.roster.read().Members {
		if member.Address != m.Address {
			addresses = append(addresses, member.Address)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// forget retires a member.
func (m *Member) forget(address string) (err error) {
	if l := m.leader.Load(); address == m.Address || l != nil && l.isConnected(address) {
		return fmt.Errorf("%q is running: stop it first", address)
	}
	m.roster.change(func(f *rosterFile) {
		if !f.lists(address) {
			err = fmt.Errorf("%q is no member of this set", address)
			return
		}
		f.retire(address)
	})
	if err != nil {
		return err
	}
	m.Logger.Warn("a node is retired, and no longer waited for", "node", address)
	m.retryMending()
	// The next leader must know it too, however soon it takes over.
	if l := m.leader.Load(); l != nil {
		for _, c := range l.conns() {
			if c.version >= mendingVersion {
				_ = sendJSON(c, kindMembers, m.roster.list()) // a new link begins with the list
			}
		}
	}
	return m.saveRoster()
}

// loadRoster reads the file at the first Open. Without one, the set is learnt again.
func (m *Member) loadRoster(s *store.Store) error {
	r := &m.roster
	if r.loaded {
		return nil
	}
	data, err := s.ReadNote(rosterName)
	if _, failedRead := errors.AsType[*fs.PathError](err); failedRead && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var file rosterFile
	if err != nil || json.Unmarshal(data, &file) != nil || file.Set != m.Set || file.Address != m.Address {
		was := file
		file = rosterFile{Set: m.Set, Address: m.Address}
		if m.isMaster && was.Set == m.Set && was.Master != "" {
			file.Retired = []string{was.Address} // the other slaves still list a promoted one under its old name
			file.Master = was.Master
		}
	}
	file.State.Revision = file.Revision
	r.mu.Lock()
	defer r.mu.Unlock()
	r.file, r.loaded = file, true
	return nil
}

// saveRoster writes the file if it has changed.
func (m *Member) saveRoster() error {
	return m.store.use(func(_ context.Context, s *store.Store) error { return m.roster.save(s) })
}

func (r *roster) save(s *store.Store) error {
	r.saveMu.Lock()
	defer r.saveMu.Unlock()
	data, err := json.Marshal(r.read())
	if err != nil || string(data) == r.saved {
		return err
	}
	if err = s.WriteNote(rosterName, data); err == nil {
		r.saved = string(data)
	}
	return err
}

func (m *Member) keepRoster(ctx context.Context) {
	for failing := false; pause(ctx, retryPause); {
		err := m.saveRoster()
		if errors.Is(err, errNotOpen) {
			continue
		}
		if err != nil && !failing {
			m.Logger.Error("cannot save the list of replicas; it is kept in memory", "error", err)
		}
		failing = err != nil
	}
}

// noteTerm is durable before the node writes or acknowledges anything in that term. If it cannot
// be saved the file is removed, since an old term in it would make this log look older than it is.
func (m *Member) noteTerm(term int64) error {
	m.roster.change(func(f *rosterFile) { f.Term = term })
	if m.saveRoster() == nil {
		return nil
	}
	return m.store.use(func(_ context.Context, s *store.Store) error {
		m.roster.saveMu.Lock()
		defer m.roster.saveMu.Unlock()
		m.roster.saved = ""
		return s.RemoveNote(rosterName)
	})
}
