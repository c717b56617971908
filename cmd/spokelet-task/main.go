// Command spokelet-task runs one of the hub's heavy or untrusted tasks, and exits.
package main

import (
	"os"

	"github.com/spokelet/spokelet/internal/task"
)

var handlers []task.Handler

func main() { os.Exit(task.Serve(os.Args[1:], handlers...)) }
