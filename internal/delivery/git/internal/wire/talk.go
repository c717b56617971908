// Package wire is the client's side of git-upload-pack, over HTTP and SSH.
//
// It takes only the framing from go-git, whose transports lack protocol
// version 2, hold every ref of a repository in memory, and read ~/.ssh.
package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"unicode"
)

// A link is a connection to a host, which serves one conversation at a time.
type link interface {
	start(context.Context, remote) (conversation, error)
	close()
}

// A conversation reads the server's greeting, and then its answer to the last request.
type conversation interface {
	io.Reader
	send(request []byte, version2 bool) error
	end()
}

type remote struct {
	url    *url.URL
	secret map[string][]byte
	ca     []byte
}

// value drops the line end that an editor or echo leaves in a Secret.
func (r remote) value(key string) string { return strings.TrimRight(string(r.secret[key]), "\r\n") }

// Talk holds one conversation with a repository. Its error names the cause and
// the fix where it can, and never holds a credential.
func Talk(ctx context.Context, rawURL string, secret map[string][]byte, ca []byte, do func(*Conn) error) error {
	u, err := ParseURL(rawURL)
	if err != nil {
		return err
	}
	r := remote{url: u, secret: secret, ca: ca}
	switch err := r.talk(ctx, do); {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case ctx.Err() != nil:
		return r.explain(ctx.Err())
	default:
		return oneLine(r.explain(err))
	}
}

func (r remote) talk(ctx context.Context, do func(*Conn) error) error {
	l, c, err := r.connect(ctx)
	if err != nil {
		return err
	}
	err = do(c)
	if c.limit.passed {
		err = c.limit.err
	}
	if err != nil {
		l.close()
	}
	c.talk.end()
	if err == nil {
		idle.put(l)
	}
	return err
}

// connect prefers an idle link, which the server may have closed since.
func (r remote) connect(ctx context.Context) (*pooled, *Conn, error) {
	if l := idle.take(r.key()); l != nil {
		if c, err := greet(ctx, l, r); err == nil {
			return l, c, nil
		}
	}
	dial := dialHTTP
	if r.url.Scheme == "ssh" {
		dial = dialSSH
	}
	fresh, err := dial(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	l := newPooled(r.key(), fresh)
	c, err := greet(ctx, l, r)
	return l, c, err
}

func (r remote) explain(err error) error {
	host := r.url.Host
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("the host name %q does not resolve: check the repository's URL and the hub's DNS", dns.Name)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("the certificate of %s is signed by an unknown CA: give that CA as the repository's caBundle", host)
	}
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not valid (%w): check the repository's URL and the server's certificate", host, invalid.Err)
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%s refused the connection: check the URL's host and port, and that the Git server is running", host)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s does not speak TLS: check the URL's scheme and port", host)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer in time: check the URL, and any firewall or proxy on the way (%w)", host, context.DeadlineExceeded)
	}
	return err
}

// oneLine makes an error fit to show, whatever a server had it quote.
func oneLine(err error) error {
	words := strings.FieldsFunc(err.Error(), func(c rune) bool { return c == ' ' || !unicode.IsPrint(c) })
	return fmt.Errorf("%.600s", strings.Join(words, " "))
}

// redact is for a server's words, which may repeat what it was sent. In words
// of our own, a gap would give a password away.
func (r remote) redact(said string) string {
	// Some hosts take a token as the user's name.
	for _, secret := range []string{r.basic(), r.value(keyToken), cmp.Or(r.value(keyPassword), r.value(keyUsername))} {
		if secret != "" {
			said = strings.ReplaceAll(said, secret, "***")
		}
	}
	return said
}

func (r remote) basic() string {
	user, password := r.value(keyUsername), r.value(keyPassword)
	if user == "" && password == "" {
		return ""
	}
	if user == "" {
		user = defaultUser
	}
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

// The keys of a Secret.
const (
	keyUsername   = "username"
	keyPassword   = "password"
	keyToken      = "bearerToken"
	keyPrivateKey = "ssh-privatekey"
	keyKnownHosts = "known_hosts"
)

const defaultUser = "git"
