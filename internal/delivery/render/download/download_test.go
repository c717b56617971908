package download

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokelet/spokelet/internal/delivery/bundle"
)

func TestTheExpressionMustCoverTheHost(t *testing.T) {
	for expression, addresses := range map[string]map[string]bool{
		`https://charts\.example\.com`: {
			"https://charts.example.com": true, "https://charts.example.com/a/index.yaml": true,
			"https://charts.example.com.evil.test/": false, "https://charts.example.com@evil.test/": false,
			"https://charts.example.com:8443/": false, "http://charts.example.com/": false,
		},
		`https://example\.com/team/`: {"https://example.com/team": true, "https://example.com/team/../other/a": false},
		`https://.*\.example\.com`: {
			"https://a.example.com/x": true, "https://evil.test/a.example.com": false, "https://evil.test/?a.example.com": false,
		},
		`https://.*\.example\.com/team/.*`: {"https://a.example.com/team/x": true, "https://evil.test/a.example.com/team/x": false},
		`.*`:                               {"oci://any.test/a": true},
	} {
		s, err := (&Client{Access: bundle.ChartAccess{Username: "me", URLRegex: expression}}).session(nil)
		require.NoError(t, err)
		for text, want := range addresses {
			address, err := url.Parse(text)
			require.NoError(t, err)
			assert.Equal(t, want, s.trusts(address), "%s for %s", text, expression)
		}
	}
}

func TestLinkLocalAddressesAreRefused(t *testing.T) {
	for address, refused := range map[string]bool{"169.254.1.1:80": true, "[::ffff:169.254.1.1]:80": true, "[fe80::1%eth0]:443": true, "127.0.0.1:80": false} {
		assert.Equal(t, refused, refuseLinkLocal("tcp", address, nil) != nil, address)
	}
}
