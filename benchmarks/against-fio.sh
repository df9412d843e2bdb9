#!/usr/bin/env bash
# Compares the engine, the broker, a cold backlog and compression with fio, in interleaved rounds.
# Usage: against-fio.sh URINGMQ [DIR] [ROUNDS]
set -euo pipefail
uringmq=$1 rounds=${3:-7} seconds=3
work=$(mktemp -d -p "${2:-.}" uringmq-bench-XXXXXX)
trap 'rm -rf "$work"' EXIT

disk() {
	local name=$1 file=$2
	shift 2
	fio --name="$name" --filename="$work/$file" --bs=1M --direct=1 --ioengine=io_uring --iodepth=4 --output-format=json "$@" |
		jq -c --arg name "$name" '{($name): (.jobs[0] | .write.bw_bytes + .read.bw_bytes)}'
}

bench() {
	local name=$1
	shift
	"$uringmq" bench --dir "$work" --duration ${seconds}s --json - "$@" 2>/dev/null | jq -c --arg name "$name" '{($name): .results[0]}'
}

round() {
	local steady=(--workload reuse --read-back=false) engine=(--layer engine --inflight 8192)
	# A new store has freshly allocated files, and one that reuses its segments has written ones.
	fallocate -l 4G "$work/fresh"
	disk fresh fresh --rw=write --sync=dsync --runtime=$seconds
	rm "$work/fresh"
	bench engine_fresh "${engine[@]}" --read-back=false
	disk written written --rw=write --sync=dsync --runtime=$seconds --time_based
	bench engine "${engine[@]}" "${steady[@]}"
	bench random_s2 "${engine[@]}" "${steady[@]}" --compress s2
	bench small "${engine[@]}" "${steady[@]}" --size 128 --inflight 32768
	for codec in off s2 zstd; do
		bench "json_$codec" "${engine[@]}" "${steady[@]}" --payload json --compress $codec
	done
	bench broker --layer broker "${steady[@]}"
	bench broker_beside --layer broker --workload backlog --read-back=false
	disk read written --rw=read --runtime=$seconds
	bench cold --layer broker --workload backlog --backlog 2GiB --rate 1 --duration 1m --read-back=false
	bench paced --layer broker --rate 50k --read-back=false
	bench paced_beside --layer broker --rate 50k --workload backlog --read-back=false
}

disk written written --rw=write --size=1G --end_fsync=1 >/dev/null
for ((i = 0; i < rounds; i++)); do
	round | jq -sc add
done | jq -rs '
	def row(name; f): map(f | if . >= 1000 then round else . * 100 | round / 100 end) | sort
		| "\(name)\t\(.[length / 2 | floor])\t(\(.[0]) to \(.[-1]))";
	def stored: .disk_bytes_per_sec / .msgs_per_sec;
	"\tmedian\trange",
	(("fresh", "written", "read") as $f | row("fio \($f) MB/s"; .[$f] / 1e6)),
	(("engine_fresh", "engine", "small", "broker", "json_off", "json_s2", "json_zstd") as $l |
		row("\($l) msg/s"; .[$l].msgs_per_sec),
		row("\($l) CPU us/msg"; .[$l].cpu_us_per_msg),
		row("\($l) / fio"; .[$l].disk_bytes_per_sec / if $l == "engine_fresh" then .fresh else .written end)),
	row("broker MiB"; .broker.peak_memory_bytes / 1048576),
	row("random_s2 / engine"; .random_s2.msgs_per_sec / .engine.msgs_per_sec),
	(("json_s2", "json_zstd") as $l |
		row("\($l) unpacked / fio"; .[$l].msgs_per_sec * (.json_off | stored) / .written),
		row("\($l) space / off"; (.[$l] | stored) / (.json_off | stored))),
	row("cold msg/s"; .cold.consumed_per_sec),
	row("cold / fio read"; .cold.consumed_per_sec * (.engine | stored) / .read),
	(("broker", "paced") as $l |
		row("\($l) p99 ms"; .[$l].p99_ms),
		row("  beside a backlog / alone"; .[$l + "_beside"].p99_ms / .[$l].p99_ms),
		row("  that backlog msg/s"; .[$l + "_beside"].consumed_per_sec))' | expand -t 29,41
