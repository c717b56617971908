package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/proxy/relay"
)

// logOptions are the query parameters that reach the API server.
var logOptions = []struct {
	name, want string
	valid      func(string) bool
}{
	{"follow", "true or false", isBool},
	{"previous", "true or false", isBool},
	{"timestamps", "true or false", isBool},
	{"tailLines", "a whole number, 0 or more", atLeast(0)},
	{"sinceSeconds", "a whole number, 1 or more", atLeast(1)},
	{"sinceTime", "a time such as 2026-01-02T15:04:05Z", isTime},
	{"limitBytes", "a whole number, 1 or more", atLeast(1)},
}

func isBool(text string) bool { return text == "true" || text == "false" }

func isTime(text string) bool {
	_, err := time.Parse(time.RFC3339, text)
	return err == nil
}

func atLeast(least int64) func(string) bool {
	return func(text string) bool {
		n, err := strconv.ParseInt(text, 10, 64)
		return err == nil && n >= least
	}
}

// logQuery checks a caller's query, and returns the one for the API server.
func logQuery(raw string) (url.Values, error) {
	given, err := url.ParseQuery(raw)
	if err != nil {
		return nil, fmt.Errorf("the query is malformed: %w", err)
	}
	query := url.Values{}
	for _, option := range logOptions {
		switch values := given[option.name]; {
		case len(values) > 1:
			return nil, fmt.Errorf("%s is given %d times: give it once", option.name, len(values))
		case len(values) == 1 && !option.valid(values[0]):
			return nil, fmt.Errorf("%s=%q: use %s", option.name, values[0], option.want)
		case len(values) == 1:
			query[option.name] = values
		}
	}
	if query.Has("sinceSeconds") && query.Has("sinceTime") {
		return nil, errors.New("sinceSeconds and sinceTime are both given: give one")
	}
	return query, nil
}

// serveLogs reads the log with the agent's own rights. So it passes on nothing from the
// caller's request except names and options that it has validated.
func (p *Proxy) serveLogs(r *restful.Request, w *restful.Response) {
	query, err := logQuery(r.Request.URL.RawQuery)
	for part, name := range r.PathParameters() {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			err = fmt.Errorf("%s %q is not a Kubernetes name", part, name)
		}
	}
	if err != nil {
		auth.Refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	ctx := r.Request.Context()
	namespace, name, container := r.PathParameter("namespace"), r.PathParameter("pod"), r.PathParameter("container")
	if container == "" {
		if container, err = p.defaultContainer(ctx, namespace, name); err != nil {
			p.failed(w, err)
			return
		}
	}
	query.Set("container", container)
	target := p.local.URL("/api/v1/namespaces/" + namespace + "/pods/" + name + "/log")
	target.RawQuery = query.Encode()
	bare := (&http.Request{Method: http.MethodGet, URL: target}).WithContext(ctx)
	relay.Hop{Transport: p.api, URL: target, Failed: func(err error) { p.failed(w, err) }}.Serve(w.ResponseWriter, bare)
}

type pod struct {
	podMeta `json:"metadata"`

	Spec struct {
		Containers []struct {
			Name string `json:"name"`
		} `json:"containers"`
	} `json:"spec"`
}

type podMeta struct {
	kube.Meta
	Annotations map[string]string `json:"annotations"`
}

// defaultContainer chooses a pod's container as kubectl does.
func (p *Proxy) defaultContainer(ctx context.Context, namespace, name string) (string, error) {
	found, err := kube.Type[*pod]{Version: "v1", Resource: "pods"}.On(p.local).In(namespace).Get(ctx, name)
	if err != nil || len(found.Spec.Containers) == 0 {
		return "", err
	}
	if named := found.Annotations["kubectl.kubernetes.io/default-container"]; named != "" {
		return named, nil
	}
	return found.Spec.Containers[0].Name, nil
}
