// Package tunnel carries many streams over one WebSocket that the agent opens. The gateway
// opens the streams, and the agent accepts them as a listener would. Each stream has its own
// flow control, so a reader that stops does not block the others.
package tunnel

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// DefaultKeepAlive is the time between pings, and the time that each may take.
	DefaultKeepAlive = 20 * time.Second

	protocol    = "v1.tunnel.spokelet.io"
	dialTimeout = 20 * time.Second
	// answerWindow is what the gateway buffers for one stream. It bounds a
	// download to that much for each round trip.
	answerWindow = 1 << 20
	// abandonAfter frees a stream that the gateway has closed and the agent has not.
	abandonAfter = 5 * time.Second
)

var errProtocol = errors.New("the other end does not speak " + protocol +
	": run the same release on the hub and the agent")

// Dial opens the agent's end. A refusal is returned as an API status error.
func Dial(
	ctx context.Context, transport http.RoundTripper, url string, keepAlive time.Duration,
) (*yamux.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket := &batchedSocket{transport: transport}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: socket, CheckRedirect: noRedirects}
	options := &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{protocol}}
	ws, answer, err := websocket.Dial(ctx, url, options) //nolint:bodyclose // Dial closes the body
	if err != nil && answer != nil && answer.StatusCode != http.StatusSwitchingProtocols {
		return nil, refusal(answer)
	} else if err != nil {
		return nil, err
	}
	conn, err := newConn(ws, socket.flush)
	if err != nil {
		return nil, err
	}
	return yamux.Server(conn, config(keepAlive))
}

// Accept opens the gateway's end. If it fails, the request has been answered.
func Accept(w http.ResponseWriter, r *http.Request) (*yamux.Session, error) {
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{protocol}})
	if err != nil {
		return nil, err
	}
	conn, err := newConn(ws, func() error { return nil })
	if err != nil {
		return nil, err
	}
	config := config(DefaultKeepAlive)
	config.MaxStreamWindowSize, config.StreamCloseTimeout = answerWindow, abandonAfter
	session, err := yamux.Client(conn, config)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	// This refuses every stream that the agent might open, and leaves ours alone.
	if err := session.GoAway(); err != nil {
		return nil, errors.Join(err, session.Close())
	}
	return session, nil
}

func config(keepAlive time.Duration) *yamux.Config {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout, config.LogOutput = keepAlive, keepAlive, io.Discard
	return config
}

func refusal(answer *http.Response) error {
	status := metav1.Status{Message: answer.Status}
	_ = json.NewDecoder(answer.Body).Decode(&status) // a proxy on the way sends no Status
	status.Code = int32(answer.StatusCode)
	return &apierrors.StatusError{ErrStatus: status}
}
