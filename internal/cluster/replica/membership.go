package replica

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"sync"

	"github.com/uringmq/uringmq/internal/broker/errs"
	"github.com/uringmq/uringmq/internal/storage/store"
	"github.com/uringmq/uringmq/internal/storage/wait"
)

const (
	membersFileName = "replicas"
	// maxMembers bounds the nodes that are remembered. The one that connected longest ago goes first.
	maxMembers = 32
)

// A memberRecord is a node that has been in the set. It counts as a replica until an operator retires it.
type memberRecord struct {
	Node
	// Version is the newest version of the protocol that it spoke, or 0 if that is unknown.
	Version int
	// WasMaster is set if the node last ran as a master. A master that has replaced it does not wait for it.
	WasMaster bool `json:",omitempty"`
}

// A memberList is what a leader tells its followers of the set.
type memberList struct {
	Members []memberRecord
	Retired []string
	// State and Revision are the newest that were read from the metadata store. A follower may be unable to read it.
	State    State
	Revision int64
}

// A membersFile is what a node remembers of its set, beside its log.
// Readers share its slices, so a change replaces them.
type membersFile struct {
	// Set and Address keep a directory that was copied or moved from speaking for the old node.
	Set, Address string
	memberList
	// Term is that of the last leader with whose log this one was aligned.
	Term int64
	// Master is the address of the master that the node last followed as a slave.
	Master string
	// SyncEpochs are the last epochs that the node began as a synchronous master.
	SyncEpochs []uint64 `json:",omitempty"`
}

// appendBounded returns a new slice, without the oldest entries beyond maxMembers.
func appendBounded[T memberRecord | string | uint64](list []T, more ...T) []T {
	list = append(slices.Clip(list), more...)
	return list[max(len(list)-maxMembers, 0):]
}

func (l *memberList) has(address string) bool {
	return slices.ContainsFunc(l.Members, func(m memberRecord) bool { return m.Address == address })
}

func (l *memberList) isNew(address string) bool {
	return !l.has(address) && !slices.Contains(l.Retired, address)
}

func (l *memberList) remove(address string) {
	l.Members = slices.DeleteFunc(slices.Clone(l.Members), func(m memberRecord) bool { return m.Address == address })
}

func (l *memberList) retire(address string) {
	l.remove(address)
	l.Retired = appendBounded(l.Retired, address)
}

func (l *memberList) unretire(address string) {
	l.Retired = slices.DeleteFunc(slices.Clone(l.Retired), func(retired string) bool { return retired == address })
}

// setState takes a newer state, and the members that it lists.
func (l *memberList) setState(state State) {
	var members []memberRecord
	for _, n := range state.InSync {
		members = append(members, memberRecord{Node: n})
	}
	for _, address := range state.Members {
		// It has joined since the last state, so a retirement that this directory remembers is out of date.
		if !slices.Contains(l.State.Members, address) {
			l.unretire(address)
		}
		members = append(members, memberRecord{Node: Node{Address: address}})
	}
	l.State, l.Revision = state, state.Revision
	l.include(members)
}

func (l *memberList) include(members []memberRecord) {
	for _, member := range members {
		if l.isNew(member.Address) {
			l.Members = appendBounded(l.Members, member)
		}
	}
}

// A membership keeps the membersFile, in memory and in the store's directory.
type membership struct {
	set, address string
	slot         *storeSlot

	mu     sync.Mutex
	file   membersFile
	loaded bool

	// saveMu orders the writes of the file, and guards saved, which is the last one's content.
	saveMu wait.SlowLock
	saved  string
}

func (m *membership) read() membersFile {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.file
}

func (m *membership) change(do func(*membersFile)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do(&m.file)
}

// others returns the addresses of the other members, sorted.
func (m *membership) others() (addresses []string) {
	for _, member := range m.read().Members {
		if member.Address != m.address {
			addresses = append(addresses, member.Address)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// admitExtended fails while a member may be unable to read extended frames.
func (m *membership) admitExtended() error {
	for _, member := range m.read().Members {
		if member.Address != m.address && member.Version < extendedVersion {
			return errs.Forbidden.Errorf("POP and recalls need every replica to run this release, and %s is not known to: "+
				"upgrade it, or retire it with `uringmq cluster --forget`", member.Address)
		}
	}
	return nil
}

// all returns the addresses of this node and the other members, sorted.
func (m *membership) all() []string {
	return slices.Sorted(slices.Values(append(m.others(), m.address)))
}

// admit remembers a node that has connected, even if it was retired.
func (m *membership) admit(member memberRecord) {
	m.change(func(f *membersFile) {
		f.remove(member.Address)
		f.unretire(member.Address)
		for _, old := range f.Members {
			// A slave of version 1 that has no port of its own gives another address at each start.
			if old.Version == oldestVersion && old.Incarnation == member.Incarnation {
				f.retire(old.Address)
			}
		}
		f.Members = appendBounded(f.Members, member)
	})
}

// retireFormerAddress retires the member whose directory now calls from a new address. If
// that member is running, or calls later, the directory was copied, and both are members.
func (m *membership) retireFormerAddress(n Node, running []Node) {
	m.change(func(f *membersFile) {
		for _, old := range f.Members {
			if old.Incarnation == n.Incarnation && f.isNew(n.Address) && !old.WasMaster && !slices.Contains(running, old.Node) {
				f.retire(old.Address)
			}
		}
	})
}

// retire reports whether the address was a member's.
func (m *membership) retire(address string) (wasMember bool) {
	m.change(func(f *membersFile) {
		wasMember = f.has(address)
		if wasMember {
			f.retire(address)
		}
	})
	return wasMember
}

// include adds the members that another node knows of, unless they were retired.
func (m *membership) include(members ...memberRecord) {
	m.change(func(f *membersFile) { f.include(members) })
}

// adopt takes the leader's list. It keeps the members that the leader lacks, since that one may have started on an empty directory.
func (m *membership) adopt(list memberList) {
	m.change(func(f *membersFile) {
		own := f.Members
		f.Members, f.Retired = appendBounded(list.Members), appendBounded(list.Retired)
		f.include(own)
	})
}

// load reads the file when the store is first opened. Without a file, the node learns the set from the others.
func (m *membership) load(s *store.Store, isMaster bool) error {
	if m.loaded {
		return nil
	}
	data, err := s.Files().Read(membersFileName)
	if _, failedRead := errors.AsType[*fs.PathError](err); failedRead && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var file membersFile
	if err != nil || json.Unmarshal(data, &file) != nil || file.Set != m.set || file.Address != m.address {
		old := file
		file = membersFile{Set: m.set, Address: m.address}
		if wasPromoted := isMaster && old.Set == m.set && old.Master != ""; wasPromoted {
			file.Master = old.Master
			file.Retired = []string{old.Address} // the other slaves still list it under that address
		}
	}
	file.State.Revision = file.Revision
	m.change(func(f *membersFile) { *f, m.loaded = file, true })
	return nil
}

// save writes the file if it has changed.
func (m *membership) save() error {
	return m.slot.use(func(_ context.Context, s *store.Store) error {
		m.saveMu.Lock()
		defer m.saveMu.Unlock()
		data, err := json.Marshal(m.read())
		if err != nil || string(data) == m.saved {
			return err
		}
		if err := s.Files().Write(membersFileName, data); err != nil {
			return err
		}
		m.saved = string(data)
		return nil
	})
}

func (m *membership) saveRegularly(ctx context.Context, logger *slog.Logger) {
	for failing := false; wait.Sleep(ctx, retryInterval) == nil; {
		err := m.save()
		if errors.Is(err, errNotOpen) {
			continue
		}
		if err != nil && !failing {
			logger.Error("cannot save the list of replicas; it is kept in memory", "error", err)
		}
		failing = err != nil
	}
}

// saveTerm must succeed before the node writes or acknowledges anything in that term. If the file cannot
// be written it is removed, since an old term in it would make this log look older than it is.
func (m *membership) saveTerm(term int64) error {
	m.change(func(f *membersFile) { f.Term = term })
	if m.save() == nil {
		return nil
	}
	return m.slot.use(func(_ context.Context, s *store.Store) error {
		m.saveMu.Lock()
		defer m.saveMu.Unlock()
		m.saved = ""
		return s.Files().Remove(membersFileName)
	})
}
