GOLANGCI_LINT ?= bin/golangci-lint
FUZZ_TIME ?= 30s
ARCHES ?= amd64 arm64
DIST ?= dist
BASE ?= HEAD
SYSTEM_TESTS = go test -tags system -count 1 -p 1 -timeout 25m -run '^TestSystem'
LIST_TESTS = go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./...

.PHONY: build dist test test-system test-race test-long fuzz lint bench bench-compare bench-peers bench-fio bench-scale

build:
	CGO_ENABLED=0 go build -o bin/uringmq ./cmd/uringmq

# Needs GNU tar. One commit and one Go release give the same bytes anywhere.
dist:
	set -e; for arch in $(ARCHES); do \
		name=uringmq-linux-$$arch; folder="$(DIST)/$$name"; \
		rm -rf "$$folder"; mkdir -p "$$folder"; \
		CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go build -buildvcs=auto -trimpath -ldflags '-s -w' -o "$$folder/uringmq" ./cmd/uringmq; \
		cp -R LICENSE README.md CHANGELOG.md PERF.md docs deploy "$$folder"; \
		tar -C "$(DIST)" -czf "$$folder.tar.gz" --sort=name --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
			--mtime=@$$(git log -1 --format=%ct 2>/dev/null || date +%s) $$name; \
		rm -r "$$folder"; \
	done
	cd "$(DIST)" && sha256sum $(ARCHES:%=uringmq-linux-%.tar.gz) > SHA256SUMS

test:
	go test ./...

# Needs root, loop devices, mkfs.ext4, mkfs.xfs, fsfreeze, fio, etcd, promtool, git, a JDK, Maven, pip, node, npm and Chromium.
# The sabotages only compute, so they take the time that the clients' tests spend waiting.
test-system:
	$(SYSTEM_TESTS) ./cmd/uringmq ./test/e2e
	nice -n 19 $(SYSTEM_TESTS) ./test/crash & sabotage=$$!; \
		$(SYSTEM_TESTS) ./test/compat ./test/grpcclients ./test/failover; clients=$$?; \
		wait $$sabotage && exit $$clients
	go -C benchmarks/peers test -tags system -count 1 .

# The race detector itself can crash if two threads fire timers of one synctest bubble (golang/go#78156).
# So the packages that use synctest run on one thread, where it still finds races.
test-race:
	go test -race -timeout 25m -cpu 1 $$($(LIST_TESTS) | awk '/testing\/synctest/ {print $$1}')
	go test -race -timeout 25m $$($(LIST_TESTS) | awk '!/testing\/synctest/ {print $$1}')

test-long:
	go test ./test/crash -run 'TestCrashes|TestBrokerCrashes|TestClusters' -v -timeout 2h -crashes 100000 -faults 10000

fuzz:
	for target in internal/storage/record:FuzzParse internal/storage/record:FuzzLabels \
		internal/frontend/grpc/server:FuzzFrames internal/frontend/remoting/wire:FuzzFrames internal/frontend/remoting/wire:FuzzJSONHeader \
		internal/frontend/remoting/wire:FuzzTemplate internal/frontend/remoting/wire:FuzzParseInt internal/broker/filters/sql92:FuzzExpression internal/storage/store:FuzzControlFrames \
		segment:FuzzReplay segment:FuzzHeaderBlock; do \
		go test ./$${target%:*} -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1s || exit 1; \
	done

lint: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "not formatted: $$unformatted"; exit 1; }
	go build ./...
	go vet -tags system ./...
	$(GOLANGCI_LINT) run ./...
	go -C benchmarks/peers vet -tags system .
	cd benchmarks/peers && $(abspath $(GOLANGCI_LINT)) run .

bin/golangci-lint:
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

bench:
	go run ./cmd/uringmq bench

# Holds the working tree against the git revision BASE. ARGS are more flags for `uringmq bench compare`.
bench-compare: build
	set -e; source=$$(mktemp -d); trap 'rm -rf "$$source"' EXIT; \
		git archive -o "$$source/base.tar" "$(BASE)"; tar -C "$$source" -xf "$$source/base.tar"; \
		CGO_ENABLED=0 go -C "$$source" build -o "$(CURDIR)/bin/uringmq-base" ./cmd/uringmq
	bin/uringmq bench compare bin/uringmq-base bin/uringmq $(ARGS)

# Needs fio, Java and Maven.
bench-peers:
	go -C benchmarks/peers run .

# Needs fio and jq.
bench-fio: build
	benchmarks/against-fio.sh bin/uringmq

# Needs root, 13 GB under $TMPDIR, and 3 GB in /dev/shm.
bench-scale:
	go test ./benchmarks/scenarios ./internal/frontend/remoting ./internal/storage/store -p 1 -run '^$$' -bench . -benchtime 1x -timeout 30m
