package daemon

import (
	"os"
	"runtime/debug"
	"strconv"
)

// followMemoryLimit has Go collect harder before the container is killed. The
// charts pass the limit by the downward API. A tenth is left for the program's code.
func followMemoryLimit() {
	limit, err := strconv.ParseInt(os.Getenv("SPOKELET_MEMORY_LIMIT"), 10, 64)
	if err == nil && limit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 10 * 9)
	}
}
