package wire

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// These errors never quote the URL, which may hold a password.
var (
	errForm        = errors.New("the repository's URL must look like https://host/path, http://host/path, ssh://user@host/path or user@host:path")
	errCredentials = errors.New("the repository's URL must not hold credentials: take out what comes before the @, and put username and password in a Secret")
	errQuery       = errors.New("the repository's URL must not hold a ? or a #: give the URL that git clone takes, and put any token in a Secret")
)

var (
	scpStyle = regexp.MustCompile(`^(?:([\w][\w.+-]*)@)?(\w[\w.-]+|\[[0-9a-fA-F:]+\]):([^:\\@][^@]*)$`)
	// A scheme that lost a slash would pass for an scp-style host.
	mistyped = regexp.MustCompile(`(?i)^(file|https?|ssh):`)
)

// ParseURL accepts https, http and ssh URLs. It gives an scp-style one as ssh,
// with the path as the server is to see it.
func ParseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if m := scpStyle.FindStringSubmatch(raw); m != nil && !strings.Contains(raw, "://") && !mistyped.MatchString(raw) {
		u, err = &url.URL{Scheme: "ssh", User: url.User(m[1]), Host: m[2], Path: m[3]}, nil
	}
	if err != nil || len(raw) > 2048 || strings.TrimSpace(raw) != raw {
		return nil, errForm
	}
	_, password := u.User.Password()
	switch {
	case u.Scheme != "https" && u.Scheme != "http" && u.Scheme != "ssh", u.Hostname() == "":
		return nil, errForm
	case password, u.User != nil && u.Scheme != "ssh":
		return nil, errCredentials
	case strings.ContainsAny(raw, "?#"):
		return nil, errQuery
	case strings.HasPrefix(u.Path, "-"), strings.ContainsFunc(u.Path, unicode.IsControl), u.Scheme == "ssh" && u.Path == "":
		return nil, errForm
	}
	if u.Scheme == "ssh" && strings.HasPrefix(u.Path, "/~") {
		u.Path = u.Path[1:]
	}
	return u, nil
}
