package proxy

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/emicklei/go-restful/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/transport"

	"github.com/spokelet/spokelet/internal/platform/managedcluster"
	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
	"github.com/spokelet/spokelet/pkg/proxy/relay"
	"github.com/spokelet/spokelet/pkg/registration"
)

// factsTimeout bounds the wait for the first reading of the cluster.
const factsTimeout = 30 * time.Second

//go:embed openapi.json
var openAPI string

func (p *Proxy) container() *restful.Container {
	service := new(restful.WebService).Path("/").Produces("*/*")
	service.Route(service.GET("/openapi.json").To(func(_ *restful.Request, w *restful.Response) {
		auth.WriteJSON(w, http.StatusOK, json.RawMessage(openAPI))
	}))
	service.Route(service.GET("/" + proxyapi.AgentInfo).To(p.serveInfo))
	for _, path := range []string{"/{namespace}/{pod}", "/{namespace}/{pod}/{container}"} {
		route := service.GET("/" + proxyapi.AgentLogs + path).To(p.serveLogs)
		for _, option := range logOptions {
			route.Param(service.QueryParameter(option.name, option.want))
		}
		service.Route(route)
	}
	for _, method := range []string{
		http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut,
		http.MethodPatch, http.MethodDelete, http.MethodOptions,
	} {
		service.Route(service.Method(method).Path("/" + proxyapi.AgentAPI + "/{path:*}").To(p.serveAPI))
	}
	container := restful.NewContainer()
	container.ServiceErrorHandler(func(err restful.ServiceError, r *restful.Request, w *restful.Response) {
		maps.Copy(w.Header(), err.Header)
		auth.Refuse(w, err.Code, "the agent has no route for %s %s", r.Request.Method, r.Request.URL.Path)
	})
	return container.Add(service)
}

// serveStream serves a request, unless the cluster has a clone or is at its limit of streams.
func (p *Proxy) serveStream(w http.ResponseWriter, r *http.Request) {
	// The hub's callers asked for a cluster by name, and cannot know which of two clusters answers.
	_, fromHub := auth.Caller(r.Context()).(*hubCaller)
	if clones := p.clones.Load(); fromHub && clones != nil && clones.State() == registration.Cloned {
		auth.Refuse(w, http.StatusServiceUnavailable, "%s", managedcluster.ClonedRefusal(p.opts.ClusterName))
		return
	}
	select {
	case p.streams <- struct{}{}:
		openStreams.Inc()
		defer func() {
			<-p.streams
			openStreams.Dec()
		}()
	default:
		auth.Refuse(w, http.StatusTooManyRequests,
			"cluster %s is serving its limit of %d streams: end a watch, log or exec, or raise the agent's --max-streams",
			p.opts.ClusterName, cap(p.streams))
		return
	}
	// A tunnel's stream does not fail a blocked write when its reader has left.
	defer context.AfterFunc(r.Context(), func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) })()
	p.routes.ServeHTTP(w, r)
}

func (p *Proxy) serveInfo(r *restful.Request, w *restful.Response) {
	ctx, cancel := context.WithTimeout(r.Request.Context(), factsTimeout)
	defer cancel()
	facts, err := p.facts.get(ctx)
	if err != nil {
		auth.Refuse(w, http.StatusServiceUnavailable,
			"the agent has not been able to read cluster %s: %v", p.opts.ClusterName, err)
		return
	}
	auth.WriteJSON(w, http.StatusOK, facts)
}

func (p *Proxy) serveAPI(r *restful.Request, w *restful.Response) {
	// Without a user to impersonate, the request would have the agent's own rights.
	caller, ok := auth.Caller(r.Request.Context()).(*hubCaller)
	if !ok {
		auth.Refuse(w, http.StatusForbidden, "this route is for the hub's users")
		return
	}
	target := p.local.URL("/")
	target.Path = strings.TrimSuffix(target.Path, "/") + strings.TrimPrefix(r.Request.URL.Path, "/"+proxyapi.AgentAPI)
	target.RawQuery = r.Request.URL.RawQuery
	relay.Hop{
		Transport: p.api, URL: target, Failed: func(err error) { p.failed(w, err) },
		Identity: http.Header{
			transport.ImpersonateUserHeader: {caller.Name}, transport.ImpersonateGroupHeader: caller.Groups,
		},
	}.Serve(w.ResponseWriter, r.Request)
}

// failed passes on the API server's own status, if it gave one.
func (p *Proxy) failed(w http.ResponseWriter, err error) {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := refusal.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		auth.WriteJSON(w, int(status.Code), status)
		return
	}
	auth.Refuse(w, http.StatusBadGateway,
		"the agent of cluster %s cannot reach its API server: %v", p.opts.ClusterName, err)
}
