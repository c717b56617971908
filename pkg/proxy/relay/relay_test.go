package relay

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoCredentialPasses(t *testing.T) {
	arrived := make(chan http.Header, 1)
	next := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived <- r.Header
		w.Header().Set("Set-Cookie", "a=b")
	}))
	defer next.Close()
	target, err := url.Parse(next.URL)
	require.NoError(t, err)

	request, answer := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	for _, name := range []string{
		"Authorization", "Proxy-Authorization", "Cookie", "Impersonate-User", "Impersonate-Group", "Impersonate-Uid", "Impersonate-Extra-Scopes",
		"X-Remote-User", "X-Remote-Extra-A", "X-Spokelet-User", "X-Forwarded-For", "X-Custom-User", "Accept",
	} {
		request.Header.Set(name, "sent")
	}
	request.Header.Set("Connection", "Impersonate-User")
	request.Header[headerProtocol] = []string{"v5.channel.k8s.io, " + tokenProtocol + "secret", "v4.channel.k8s.io"}
	Hop{
		Transport: &http.Transport{
			DisableCompression: true,
		},
		URL:      target,
		Identity: http.Header{"Impersonate-User": {"hub:alice"}},
		Failed:   func(err error) { t.Error(err) },
	}.Serve(answer, request)

	require.Len(t, arrived, 1)
	assert.Equal(
		t,
		http.Header{
			"Accept": {"sent"}, "Impersonate-User": {"hub:alice"}, headerProtocol: {"v5.channel.k8s.io, v4.channel.k8s.io"},
		},
		<-arrived,
	)
	assert.Empty(t, answer.Header().Get("Set-Cookie"))
}
