package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
)

// Peeled ends the name under which the commit of an annotated tag is listed, after the tag.
const Peeled = "^{}"

const (
	maxListing      = 32 << 20
	maxCapabilities = 100

	flush     = "0000"
	delimiter = "0001"
)

var (
	hexadecimal = regexp.MustCompile(`^[0-9a-f]{7,40}$`)
	errProtocol = errors.New("the server's answer is not Git's protocol: give the URL that git clone takes")
)

// IsID reports whether s is a whole object id.
func IsID(s string) bool { return len(s) == 40 && IsShortID(s) }

// IsShortID reports whether s can be an object id, or enough of the start of one.
func IsShortID(s string) bool { return hexadecimal.MatchString(s) }

// Conn is a conversation in protocol version 2, or 0 if the server knows no better.
type Conn struct {
	talk         conversation
	redact       func(string) string
	limit        limiter
	in           *bufio.Reader
	packets      *pktline.Scanner
	version2     bool
	capabilities []string
	// firstRef came with the capabilities of version 0.
	firstRef string
}

// greet starts a conversation, and closes the link if that fails.
func greet(ctx context.Context, l link, r remote) (*Conn, error) {
	talk, err := l.start(ctx, r)
	if err != nil {
		l.close()
		return nil, err
	}
	c := &Conn{talk: talk, redact: r.redact, limit: limiter{r: talk, left: maxListing,
		err: fmt.Errorf("the repository's list of refs is larger than the limit of %d MiB: delete old refs, or let the server speak Git's protocol version 2", maxListing>>20)}}
	c.in = bufio.NewReader(&c.limit)
	c.packets = pktline.NewScanner(c.in)
	if err := c.readCapabilities(); err != nil {
		l.close()
		talk.end()
		return nil, err
	}
	return c, nil
}

func (c *Conn) readCapabilities() error {
	line, err := c.line()
	if strings.HasPrefix(line, "# service=") {
		if _, err = c.line(); err == nil {
			line, err = c.line()
		}
	}
	if c.version2 = line == "version 2"; c.version2 {
		for line, err = c.line(); line != ""; line, err = c.line() {
			if len(c.capabilities) > maxCapabilities {
				return errProtocol
			}
			c.capabilities = append(c.capabilities, line)
		}
	} else {
		ref, capabilities, _ := strings.Cut(line, "\x00")
		c.firstRef, c.capabilities = ref, strings.Fields(capabilities)
	}
	if c.offers("object-format=sha256") {
		return errors.New("the repository has SHA-256 object ids, which are not supported: use one with SHA-1 ids")
	}
	return err
}

func (c *Conn) offers(capability string) bool { return slices.Contains(c.capabilities, capability) }

// line returns the next packet's text. That of a flush or a delimiter is empty.
func (c *Conn) line() (string, error) {
	next, err := c.in.Peek(len(delimiter))
	if err != nil {
		return "", fmt.Errorf("the server's answer broke off: %w", err)
	}
	if string(next) == delimiter { // which the scanner does not know
		_, err := c.in.Discard(len(delimiter))
		return "", err
	}
	if c.packets.Scan() {
		return strings.TrimSuffix(string(c.packets.Bytes()), "\n"), nil
	}
	err = cmp.Or(c.packets.Err(), io.ErrUnexpectedEOF)
	if refusal, ok := errors.AsType[*pktline.ErrorLine](err); ok {
		return "", Refusal(c.redact(refusal.Text))
	} else if errors.Is(err, pktline.ErrInvalidPktLen) {
		return "", errProtocol
	}
	return "", fmt.Errorf("the server's answer broke off: %w", err)
}

// Refusal is an error in the server's own words.
type Refusal string

func (r Refusal) Error() string { return "the Git server said: " + string(r) }

func (c *Conn) send(lines ...string) error {
	var request bytes.Buffer
	for _, line := range lines {
		if line == flush || line == delimiter {
			request.WriteString(line)
		} else if err := pktline.NewEncoder(&request).EncodeString(line + "\n"); err != nil {
			return err
		}
	}
	c.in.Reset(&c.limit) // it may hold the end of the last HTTP answer
	return c.talk.send(request.Bytes(), c.version2)
}

// Refs visits the refs whose names start with one of the prefixes. Call it at most once.
func (c *Conn) Refs(prefixes []string, visit func(name, id string)) error {
	line, err := c.firstRef, error(nil)
	if c.version2 {
		request := []string{"command=ls-refs", delimiter, "peel"}
		for _, prefix := range prefixes {
			request = append(request, "ref-prefix "+prefix)
		}
		if err := c.send(append(request, flush)...); err != nil {
			return err
		}
		line, err = c.line()
	}
	for ; line != ""; line, err = c.line() {
		id, rest, _ := strings.Cut(line, " ")
		name, attributes, _ := strings.Cut(rest, " ")
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			continue
		}
		peeled, annotated := strings.CutPrefix(attributes, "peeled:")
		if !IsID(id) || annotated && !IsID(peeled) {
			return errProtocol
		}
		if visit(name, id); annotated {
			visit(name+Peeled, peeled)
		}
	}
	return err
}

// Version2 reports whether Fetch may be called without Refs before it.
func (c *Conn) Version2() bool { return c.version2 }

// ServesAnyCommit reports whether Fetch may ask for a commit at which no ref points.
func (c *Conn) ServesAnyCommit() bool { return c.version2 || c.offers("allow-reachable-sha1-in-want") }

// Fetch returns a pack of at most limit bytes with the wanted objects: without
// their history, if shallow is set and the server can leave it out.
func (c *Conn) Fetch(wants []string, shallow bool, limit int64) (io.Reader, error) {
	c.limit.left, c.limit.err = limit, fmt.Errorf("the download is larger than the limit of %d MiB: keep large files in another repository, and name a branch, a tag or a full commit id", limit>>20)
	if err := c.send(c.fetchRequest(wants, shallow)...); err != nil {
		return nil, err
	}
	for {
		switch line, err := c.line(); {
		case err != nil:
			return nil, err
		case line == "NAK" && !c.offers("side-band-64k"):
			return c.in, nil
		case line == "NAK", line == "packfile":
			return redacted{sideband.NewDemuxer(sideband.Sideband64k, c.in), c.redact}, nil
		}
	}
}

func (c *Conn) fetchRequest(wants []string, shallow bool) []string {
	var lines []string
	for _, id := range wants {
		lines = append(lines, "want "+id)
	}
	if shallow && slices.ContainsFunc(c.capabilities, func(capability string) bool {
		return slices.Contains(strings.Fields(strings.TrimPrefix(capability, "fetch=")), "shallow")
	}) {
		lines = append(lines, "deepen 1")
	}
	if c.version2 {
		return slices.Concat([]string{"command=fetch", delimiter, "ofs-delta", "no-progress"}, lines, []string{"done", flush})
	}
	for _, capability := range []string{"multi_ack_detailed", "side-band-64k", "ofs-delta", "shallow", "no-progress"} {
		if c.offers(capability) {
			lines[0] += " " + capability
		}
	}
	return append(lines, flush, "done")
}
