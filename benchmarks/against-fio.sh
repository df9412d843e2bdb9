#!/usr/bin/env bash
# Compares the engine with fio, and the broker with the engine, in interleaved rounds.
# Usage: against-fio.sh URINGMQ [DIR] [ROUNDS]
set -euo pipefail
uringmq=$1 rounds=${3:-7} seconds=4
work=$(mktemp -d -p "${2:-.}" uringmq-bench-XXXXXX)
trap 'rm -rf "$work"' EXIT

# fio gets what a new store has: a freshly allocated file.
fio_rate() {
	fallocate -l 4G "$work/fio"
	fio --name=fresh --filename="$work/fio" --size=4G --runtime=$seconds --rw=write --bs=1M \
		--direct=1 --sync=dsync --ioengine=io_uring --iodepth=1 --output-format=json | jq '.jobs[0].write.bw_bytes'
	rm "$work/fio"
}

layer() {
	"$uringmq" bench --dir "$work" --layer "$1" --duration ${seconds}s --json - 2>/dev/null | jq -c '.results[0]'
}

for ((round = 0; round < rounds; round++)); do
	fio=$(fio_rate)
	engine=$(layer engine)
	broker=$(layer broker)
	echo "{\"fio\": $fio, \"engine\": $engine, \"broker\": $broker}"
done | jq -rs '
	def row(name; f): map(f * 100 | round / 100) | sort | "\(name)\t\(.[length / 2 | floor])\t(\(.[0]) to \(.[-1]))";
	"\tmedian\trange",
	row("fio MB/s"; .fio / 1e6),
	(("engine", "broker") as $l |
		row("\($l) msg/s"; .[$l].msgs_per_sec | round),
		row("\($l) MB/s"; .[$l].disk_bytes_per_sec / 1e6),
		row("\($l) p50 ms"; .[$l].p50_ms),
		row("\($l) p99 ms"; .[$l].p99_ms),
		row("\($l) p99.9 ms"; .[$l].p999_ms)),
	row("broker MiB"; .broker.peak_memory_bytes / 1048576),
	row("engine / fio"; .engine.disk_bytes_per_sec / .fio),
	row("broker / engine"; .broker.msgs_per_sec / .engine.msgs_per_sec)' | expand -t 18,30
