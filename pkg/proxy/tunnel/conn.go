package tunnel

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/coder/websocket"
)

// conn is a WebSocket as yamux uses it: one goroutine reads, and one writes.
type conn struct {
	io.ReadWriter
	ws    *websocket.Conn
	flush func() error
	// frame holds a header whose body has yet to be written.
	frame []byte
}

func newConn(ws *websocket.Conn, flush func() error) (*conn, error) {
	if ws.Subprotocol() != protocol {
		return nil, errors.Join(errProtocol, ws.CloseNow())
	}
	stream := websocket.NetConn(context.Background(), ws, websocket.MessageBinary)
	return &conn{ReadWriter: stream, ws: ws, flush: flush}, nil
}

// Write sends a yamux frame as one message. yamux writes its header and body
// apart, which would wake every hop twice.
func (c *conn) Write(p []byte) (int, error) {
	isHeader := len(c.frame) == 0
	c.frame = append(c.frame, p...)
	if isHeader && announcesBody(p) {
		return len(p), nil
	}
	_, err := c.ReadWriter.Write(c.frame)
	c.frame = c.frame[:0]
	if err != nil {
		return 0, err
	}
	return len(p), c.flush()
}

// announcesBody reports whether a body follows a yamux header, whose
// fields are version, type, flags, stream and length.
func announcesBody(header []byte) bool {
	const size, typeData = 12, 0
	return len(header) == size && header[1] == typeData && binary.BigEndian.Uint32(header[8:]) > 0
}

// Close skips the closing handshake, which would never finish on a dead connection.
func (c *conn) Close() error { return c.ws.CloseNow() }

// batchedSocket gathers what a WebSocket client writes until flush. The
// library masks 4 KiB at a time, and would send each piece by itself.
type batchedSocket struct {
	transport http.RoundTripper
	io.ReadCloser

	// mu is needed because the library answers control frames from its reader.
	mu     sync.Mutex
	writer *bufio.Writer
}

func (s *batchedSocket) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := s.transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if upgraded, ok := answer.Body.(io.ReadWriteCloser); ok {
		s.ReadCloser, s.writer = upgraded, bufio.NewWriterSize(upgraded, 64<<10)
		answer.Body = s
	}
	return answer, nil
}

func (s *batchedSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer.Write(p)
}

func (s *batchedSocket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer.Flush()
}
