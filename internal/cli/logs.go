package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

// forever is the timeout of a command that ends when its stream does.
const forever = 100 * 365 * 24 * time.Hour

type logOptions struct {
	namespace, container, sinceTime string
	follow, previous, timestamps    bool
	tail, limitBytes                int64
	since                           time.Duration
}

func logsCommand(t *target) *cobra.Command {
	var o logOptions
	cmd := &cobra.Command{
		Use: "logs CLUSTER POD", Short: "Print the log of a pod on a cluster", Args: clusterFirst(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			log, err := o.path(args[0], strings.TrimPrefix(args[1], "pod/"))
			if err != nil {
				return err
			}
			query, err := o.query()
			if err != nil {
				return err
			}
			return t.onHub(cmd, forever, func(ctx context.Context, c call) error {
				stream, err := c.fromGateway(ctx, log, query)
				if err != nil {
					return err
				}
				defer stream.Close()
				if _, err := io.Copy(c.out, stream); err != nil {
					// The error is not wrapped, because onHub would then report it as a failure to reach the hub.
					return fmt.Errorf("the log from cluster %s broke off: %s", args[0], err.Error())
				}
				return nil
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.namespace, "namespace", "n", metav1.NamespaceDefault, "the pod's namespace")
	flags.StringVarP(&o.container, "container", "c", "", "the container (default: the one that kubectl would choose)")
	flags.BoolVarP(&o.follow, "follow", "f", false, "keep printing new lines")
	flags.BoolVarP(&o.previous, "previous", "p", false, "print the log of the container's previous run")
	flags.BoolVar(&o.timestamps, "timestamps", false, "start each line with its time")
	flags.Int64Var(&o.tail, "tail", -1, "start this many lines from the end; -1 for all")
	flags.Int64Var(&o.limitBytes, "limit-bytes", 0, "end after this many bytes (default: no limit)")
	flags.DurationVar(&o.since, "since", 0, "start this long ago, such as 5m")
	flags.StringVar(&o.sinceTime, "since-time", "", "start at this time, such as 2026-01-02T15:04:05Z")
	cmd.MarkFlagsMutuallyExclusive("since", "since-time")
	return cmd
}

func (o *logOptions) path(cluster, pod string) (string, error) {
	names := []string{o.namespace, pod}
	if o.container != "" {
		names = append(names, o.container)
	}
	for i, name := range names {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return "", fmt.Errorf("%q is not the name of a %s: use lower-case letters, digits, hyphens and dots",
				name, []string{"namespace", "pod", "container"}[i])
		}
	}
	return proxyapi.Path(cluster, proxyapi.Log) + "/" + path.Join(names...), nil
}

func (o *logOptions) query() (url.Values, error) {
	if o.tail < -1 || o.limitBytes < 0 || o.since < 0 {
		return nil, fmt.Errorf("--tail %d, --limit-bytes %d, --since %s: none may be negative, but for --tail -1",
			o.tail, o.limitBytes, o.since)
	}
	query := url.Values{}
	set := func(name, value string, given bool) {
		if given {
			query.Set(name, value)
		}
	}
	set("follow", "true", o.follow)
	set("previous", "true", o.previous)
	set("timestamps", "true", o.timestamps)
	set("tailLines", strconv.FormatInt(o.tail, 10), o.tail >= 0)
	set("limitBytes", strconv.FormatInt(o.limitBytes, 10), o.limitBytes > 0)
	set("sinceSeconds", strconv.FormatFloat(math.Ceil(o.since.Seconds()), 'f', 0, 64), o.since > 0)
	set("sinceTime", o.sinceTime, o.sinceTime != "")
	return query, nil
}
