package wire

import (
	"errors"
	"io"
)

// limiter remembers that it was passed, because readers above it reword errors.
type limiter struct {
	r      io.Reader
	left   int64
	err    error
	passed bool
}

func (l *limiter) Read(p []byte) (int, error) {
	if l.left <= 0 {
		l.passed = true
		return 0, l.err
	}
	n, err := l.r.Read(p[:min(int64(len(p)), l.left)])
	l.left -= int64(n)
	return n, err
}

// redacted reads a pack, into which a server can put an error in its own words.
type redacted struct {
	r      io.Reader
	redact func(string) string
}

func (r redacted) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = errors.New(r.redact(err.Error()))
	}
	return n, err
}
