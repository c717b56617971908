package proxy

import (
	"context"
	"crypto/x509"
	"net/http"
	"strings"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/spokelet/spokelet/pkg/auth"
	"github.com/spokelet/spokelet/pkg/proxy/proxyapi"
)

// hubCaller is a user whom the hub has authenticated, with the prefixed name and groups that
// they have on this cluster. No other kind of caller is ever impersonated.
type hubCaller struct {
	user.DefaultInfo
	// authorized says that the gateway has checked this request against the hub's RBAC.
	authorized bool
}

func newHubCaller(name string, groups []string, authorized bool) *hubCaller {
	caller := &hubCaller{DefaultInfo: user.DefaultInfo{Name: proxyapi.CallerPrefix + name}, authorized: authorized}
	for _, group := range groups {
		caller.Groups = append(caller.Groups, proxyapi.CallerPrefix+group)
	}
	return caller
}

// fromGateway returns the caller whom the gateway names, or nil.
func fromGateway(header http.Header) user.Info {
	if caller, ok := auth.Forwarded(header); ok {
		return newHubCaller(caller.Name, caller.Groups, true)
	}
	return nil
}

// tunnelCallers trusts the headers without a certificate, because only the gateway can open a stream in the tunnel.
var tunnelCallers = authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
	caller := fromGateway(r.Header)
	return &authenticator.Response{User: caller}, caller != nil, nil
})

func (p *Proxy) portCallers() authenticator.Request {
	gateway := p.gatewayCA.Authenticator(func(leaf *x509.Certificate, header http.Header) user.Info {
		if leaf.Subject.CommonName != proxyapi.Gateway {
			return nil
		}
		return fromGateway(header)
	})
	others := p.loggingCA.Authenticator(func(leaf *x509.Certificate, _ http.Header) user.Info {
		if name := leaf.Subject.CommonName; name == "" || name == proxyapi.Gateway {
			return nil
		}
		return newHubCaller(leaf.Subject.CommonName, leaf.Subject.Organization, false)
	})
	return union.New(gateway, others, bearertoken.New(p.reviewer))
}

// handler serves both the tunnel and the TLS port, which differ only in how they authenticate a caller.
func (p *Proxy) handler(callers authenticator.Request) http.Handler {
	return auth.Filter{
		Authenticator: callers, Attributes: attributes{}, Authorizer: authorizer.AuthorizerFunc(p.authorize),
		Log: p.log, Requests: requests, Route: func(r *http.Request) string { return routeOf(r.URL.Path) },
	}.Wrap(http.HandlerFunc(p.serveStream))
}

func routeOf(path string) string {
	switch first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/"); first {
	case proxyapi.AgentInfo:
		return proxyapi.Info
	case proxyapi.AgentLogs:
		return proxyapi.Log
	case proxyapi.AgentAPI:
		return proxyapi.Proxy
	}
	return "other"
}

// attributes describes a request for authorization: a log as the resource pods/log, and all else by its path.
type attributes struct{}

func (attributes) GetRequestAttributes(caller user.Info, r *http.Request) authorizer.Attributes {
	record := authorizer.AttributesRecord{User: caller, Verb: strings.ToLower(r.Method), Path: r.URL.Path}
	if parts := strings.Split(r.URL.Path, "/"); routeOf(r.URL.Path) == proxyapi.Log && len(parts) > 3 {
		record.ResourceRequest, record.APIVersion, record.Resource, record.Subresource = true, "v1", "pods", "log"
		record.Namespace, record.Name = parts[2], parts[3]
	}
	return record
}

func (p *Proxy) authorize(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	caller, fromHub := a.GetUser().(*hubCaller)
	switch api := routeOf(a.GetPath()) == proxyapi.Proxy; {
	case api && !fromHub:
		return authorizer.DecisionDeny,
			"this route is for the hub's users; take a token of this cluster to its API server", nil
	case api:
		return authorizer.DecisionAllow, "", nil // the API server decides, for the impersonated caller
	case fromHub && caller.authorized:
		return authorizer.DecisionAllow, "", nil
	}
	return p.reviewer.Authorize(ctx, a)
}
