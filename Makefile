# One setting for every target, so that all share one build cache.
export CGO_ENABLED := 0

BIN := $(CURDIR)/bin
# The tests mostly wait for API servers, so more run at once than there are cores.
TESTFLAGS := -parallel 6 -timeout 15m

.PHONY: build test test-unit test-e2e bench demo lint generate clean

build:
	go build -ldflags '-s -w' -o $(BIN)/ ./cmd/...

test: test-unit test-e2e

# RACE=1 runs the daemons and their unit tests under the race detector.
ifdef RACE
test-unit:
	CGO_ENABLED=1 go test -race ./pkg/... ./internal/kube ./internal/reconcile
	go test ./cmd/... ./internal/... ./manifests/... ./test/bench

test-e2e: build
	CGO_ENABLED=1 go build -race -o $(BIN)/race/ ./cmd/spokelet ./cmd/spokelet-hub
	cp $(BIN)/spokectl $(BIN)/race/
	SPOKELET_BIN=$(BIN)/race go test -count=1 -v $(TESTFLAGS) ./test/e2e
else
test-unit:
	go test ./pkg/... ./cmd/... ./internal/... ./manifests/... ./test/bench

test-e2e: build
	SPOKELET_BIN=$(BIN) go test -count=1 -v $(TESTFLAGS) ./test/e2e
endif

# BENCHFLAGS=-h lists the options. SPOKELET_OCM_BIN adds the stock agent.
bench: build
	SPOKELET_BIN=$(BIN) go run ./test/bench $(BENCHFLAGS)

demo: build
	$(BIN)/spokectl demo $(DEMOFLAGS)

lint:
	go vet ./...
	golangci-lint run ./...

generate:
	go generate ./...

clean:
	rm -rf $(BIN)
