package brokerconf

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/storage/disk"
	"github.com/uringmq/uringmq/segment"
)

// maxHours is a century, which a time.Duration holds.
const maxHours = 100 * 365 * 24

func translateFlush(conf *confFile, flags *flagValues) {
	switch mode := conf.oneOf("flushDiskType", "SYNC_FLUSH", "ASYNC_FLUSH"); {
	case mode == "ASYNC_FLUSH" && (flags.effective("role") == syncMaster || flags.isGiven("etcd")):
		conf.note("flushDiskType", "is ASYNC_FLUSH, but a node that waits for its replicas syncs too: the flush mode is sync")
	default:
		flags.set("flush", strings.ToLower(strings.TrimSuffix(mode, "_FLUSH")), "flushDiskType")
	}
}

// translateLogDir places the log. RocketMQ spreads segments over several folders in turn, and this store keeps them in one.
func translateLogDir(conf *confFile, flags *flagValues) {
	const key = "storePathCommitLog"
	for dir := range strings.SplitSeq(conf.path("readOnlyCommitLogStorePaths"), ",") {
		if files, _ := os.ReadDir(dir); len(files) > 0 && !flags.isGiven("dir") {
			conf.reject("readOnlyCommitLogStorePaths", "names %s, which holds a part of RocketMQ's log: copy that store with `uringmq import`", dir)
		}
	}
	first, others, _ := strings.Cut(conf.path(key), ",")
	switch {
	case first == "":
	case filepath.Clean(first) == filepath.Join(conf.text("storePathRootDir"), segment.DirName) && conf.has("storePathRootDir"):
	case flags.isGiven("dir") && !flags.isGiven("commitlog-dir"):
		// The file's paths are then usually those of RocketMQ's old store.
		conf.warn(key, "gives way to --dir, which holds the log too: to keep the log apart, give --commitlog-dir")
	default:
		flags.set("commitlog-dir", first, key)
	}
	if others != "" {
		conf.warn(key, "has several folders, and the log is in one: %s will stay empty, so join the disks into one volume if the log needs their room", others)
	}
}

// translateRetentionAge cannot pass 0 on: it keeps nothing for RocketMQ, and everything for the flag.
func translateRetentionAge(conf *confFile, flags *flagValues) {
	for _, key := range []string{"deleteWhen", "diskMaxUsedSpaceRatio"} {
		if conf.has(key) {
			conf.note(key, "has no effect: a segment goes as soon as it expires, at any hour and however full the disk is")
		}
	}
	const key = "fileReservedTime"
	switch hours, ok := conf.number(key, math.MinInt32, math.MaxInt32); {
	case !ok:
	case hours < 0: // as getBrokerConfig reports it
		flags.set("retention-age", "0", key)
		conf.warn(key, "is negative, so messages are kept for ever, where RocketMQ would keep none")
	case hours == 0:
		flags.set("retention-age", "1s", key)
		conf.warn(key, "is 0, so a full segment goes as soon as the groups that consume it have read it")
	default:
		flags.set("retention-age", fmt.Sprint(min(hours, maxHours), "h"), key)
	}
}

// translateForcedCleaning turns the share of the disk from which RocketMQ deletes young messages into a limit on the log's size.
func translateForcedCleaning(conf *confFile, flags *flagValues) {
	const leastPercent, mostPercent = 30, 85 // RocketMQ's bounds; the upper one is its default
	forcibly := conf.boolean("cleanFileForciblyEnable")
	percent, hasPercent := conf.number("diskSpaceCleanForciblyRatio", 0, 100)
	if forcibly == "false" || forcibly == "" && !hasPercent || conf.has("uringmqRetentionSize") {
		return
	}
	if !hasPercent {
		percent = mostPercent
	}
	percent = min(max(percent, leastPercent), mostPercent)
	if flags.isGiven("retention-size") { // only to say that the keys give way
		flags.set("retention-size", fmt.Sprint(percent, "%"), "cleanFileForciblyEnable", "diskSpaceCleanForciblyRatio")
		return
	}
	size := diskSize(cmp.Or(flags.effective("commitlog-dir"), flags.effective("dir"), node.DefaultDir))
	if size == 0 {
		conf.reject("cleanFileForciblyEnable", "asks to delete messages when the disk fills, and the disk's size is unknown: give --retention-size")
		return
	}
	mebibytes := size / 100 * percent >> 20
	flags.set("retention-size", fmt.Sprint(mebibytes, "MiB"), "cleanFileForciblyEnable", "diskSpaceCleanForciblyRatio")
	conf.warn("cleanFileForciblyEnable", "is on, so the oldest messages go, read or not, once the log takes %d%% of the disk. "+
		"Other files do not count: if the disk is shared, give a smaller --retention-size", percent)
}

// diskSize is that of the file system where dir is, or will be made.
func diskSize(dir string) int64 {
	for {
		if size, parent := disk.SpaceOf(dir).Size, filepath.Dir(dir); size > 0 || parent == dir {
			return size
		}
		dir = filepath.Dir(dir)
	}
}
