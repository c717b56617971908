package tunnel

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/yamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func dial(t *testing.T, handler http.HandlerFunc) (*yamux.Session, error) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Dial(t.Context(), server.Client().Transport, server.URL, DefaultKeepAlive)
}

func TestOnlyTheGatewayOpensStreams(t *testing.T) {
	accepted := make(chan *yamux.Session, 1)
	agent, err := dial(t, func(w http.ResponseWriter, r *http.Request) {
		session, err := Accept(w, r)
		assert.NoError(t, err)
		accepted <- session
	})
	require.NoError(t, err)
	gateway := <-accepted

	// A body that looks like a header must not be held back.
	sent := []byte{0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 9}
	out, err := gateway.Open()
	require.NoError(t, err)
	_, err = out.Write(sent)
	require.NoError(t, err)
	in, err := agent.Accept()
	require.NoError(t, err)
	received := make([]byte, len(sent))
	_, err = io.ReadFull(in, received)
	require.NoError(t, err)
	assert.Equal(t, sent, received)

	_, err = agent.Open()
	require.ErrorIs(t, err, yamux.ErrRemoteGoAway)
	require.NoError(t, gateway.Close())
	<-agent.CloseChan()
}

func TestRefusalKeepsItsStatus(t *testing.T) {
	_, err := dial(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message": "not you"}`, http.StatusForbidden)
	})
	assert.True(t, apierrors.IsForbidden(err))
	require.EqualError(t, err, "not you")
	_, err = dial(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) })
	require.EqualError(t, err, "302 Found")
}
