//go:build system

package crash

var logSabotages = []sabotage{
	{"no sync in a durable write", "TestCrashes", "flush/worker.go", "w.op[0] = next.Op", "w.op[0] = next.Op; w.op[0].Kind = disk.Write"},
	// The copy keeps the write that is still in flight from being reused, which would only panic.
	{"an acknowledgement past a hole", "TestCrashes", "flush/inflight.go", "if !w.complete {",
		"if !w.complete && w.End < done.End {\nf.writes[f.written.Load()] = new(*w)\n} else if !w.complete {"},
	{"two writes in flight in one block", "TestCrashes", "flush/writer.go", " || load.exclusive:", ":"},
	{"a buffered write beside a direct one", "TestCrashes", "flush/writer.go", "if alone && ", "if !alone || "},
	{"no periodic sync", "TestCrashes", "segment/writer.go", "w.log.disk.Syncs.Do(ops)", "w.log.disk.Syncs.Do(ops[:0])"},
	{"no epoch check", "TestCrashes", "segment/replay.go", " && h.epoch == epoch", ""},
	{"no directory sync", "TestCrashes", "segment/allocator.go", "return l.disk.SyncDir(l.dir)", "return nil"},
	{"no sync of what survived a kill", "TestCrashes", "segment/resume.go", "if err := file.Sync(); err != nil", "if err := error(nil); err != nil"},
}
