// Command fleet measures a hub under hundreds or thousands of agents, and
// prints Markdown tables. It needs Linux's /proc.
//
// The hub is real: etcd, kube-apiserver, kube-controller-manager and
// spokelet-hub. So is each agent's registration, work and add-on code, with a
// key, a certificate and a connection of its own. Only each managed cluster's
// API server is simulated, in the memory of the one process that runs the agents.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spokelet/spokelet/test/harness"
)

// bench is what all trials share.
type bench struct {
	sizes              string
	accept, acceptRuns int
	idle, timeout      time.Duration
	tunnels, keep      bool

	dir      string
	programs harness.Programs
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) (err error) {
	if len(args) > 0 && args[0] == agentsCommand {
		return runAgents(ctx, args[1:])
	}
	b := &bench{}
	flags := flag.NewFlagSet("fleet", flag.ExitOnError)
	flags.StringVar(&b.sizes, "sizes", "500,5000", "the fleets to measure, separated by commas")
	flags.IntVar(&b.accept, "accept", 500, "clusters to accept, beside the stock hub if SPOKELET_OCM_BIN is set")
	flags.IntVar(&b.acceptRuns, "accept-runs", 3, "runs of that to take the median of")
	flags.DurationVar(&b.idle, "idle", 2*time.Minute, "how long to watch an idle fleet")
	flags.DurationVar(&b.timeout, "timeout", 20*time.Minute, "fail a step that takes longer")
	flags.BoolVar(&b.tunnels, "tunnels", false, "also run each agent's proxy, with its tunnel")
	flags.BoolVar(&b.keep, "keep", false, "keep the logs, which otherwise stay only after a failure")
	_ = flags.Parse(args) // It exits on an error.
	var sizes []int
	for text := range strings.FieldsSeq(strings.ReplaceAll(b.sizes, ",", " ")) {
		size, err := strconv.Atoi(text)
		if err != nil || size < 1 {
			return fmt.Errorf("-sizes %q: give numbers of clusters, such as 500,5000", b.sizes)
		}
		sizes = append(sizes, size)
	}

	if b.dir, err = os.MkdirTemp("", "spokelet-fleet-"); err != nil {
		return err
	}
	defer func() {
		if err == nil && !b.keep {
			err = os.RemoveAll(b.dir)
		} else {
			log.Print("the logs are in ", b.dir)
		}
	}()
	if b.programs, err = harness.Build(ctx, filepath.Join(b.dir, "bin")); err != nil {
		return err
	}
	var accepts, fleets table
	defer func() { fmt.Print(accepts.String(), "\n", fleets.String()) }()
	subjects := []string{ours}
	if harness.Stock() != "" {
		subjects = append(subjects, stock)
	}
	for i := range b.acceptRuns * len(subjects) {
		subject := subjects[(i+i/len(subjects))%len(subjects)]
		err = errors.Join(err, b.play(ctx, subject, b.accept, accepts.column(subject), (*trial).acceptAll))
		err = errors.Join(err, b.play(ctx, subject, b.accept, accepts.column(subject), (*trial).createAll))
	}
	for _, size := range sizes {
		err = errors.Join(err, b.play(ctx, ours, size, fleets.column(fmt.Sprint(size, " clusters")), (*trial).live))
	}
	return err
}
