//go:build system

package crash

var logSabotages = []sabotage{
	{"no sync in a durable write", "TestCrashes", "segment/writer.go", "w.log.disk.Writes.Start(w.op[:])",
		"w.log.disk.Writes.Start([]disk.Op{{Kind: disk.Write, File: w.handle, Buf: blocks, Offset: w.op[0].Offset}})"},
	{"no periodic sync", "TestCrashes", "segment/writer.go", "w.log.disk.Syncs.Do(ops)", "w.log.disk.Syncs.Do(ops[:0])"},
	{"no epoch check", "TestCrashes", "segment/replay.go", " && h.epoch == epoch", ""},
	{"no directory sync", "TestCrashes", "segment/allocator.go", "return l.disk.SyncDir(l.dir)", "return nil"},
	{"no sync of what survived a kill", "TestCrashes", "segment/resume.go", "if err := file.Sync(); err != nil", "if err := error(nil); err != nil"},
}
