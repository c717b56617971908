package registration

import (
	"crypto/x509"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spokelet/spokelet/pkg/apis/v1alpha1"
)

func bundle(letters string) (cas authorities) {
	for _, letter := range []byte(letters) {
		cas = append(cas, &x509.Certificate{Raw: []byte{letter}})
	}
	return cas
}

func TestNextTrust(t *testing.T) {
	const root, own = v1alpha1.RootCAConfigMap, v1alpha1.HubCAConfigMap
	for name, test := range map[string]struct{ trusted, before, published, source, want string }{
		"no change":              {"a", "a", "a", root, "a"},
		"added":                  {"a", "a", "ab", root, "ab"},
		"withdrawn":              {"ab", "ab", "b", root, "b ab"},
		"the user's own stays":   {"abu", "ab", "b", root, "bu abu"},
		"behind a load balancer": {"l", "", "a", root, ""},
		"the system's roots":     {"", "", "a", root, ""},
		"the operator's":         {"l", "", "m", own, "lm"},
		"nothing valid":          {"a", "a", "", own, ""},
	} {
		var got []string
		for _, next := range nextTrust(bundle(test.trusted), bundle(test.published), test.source, bundle(test.before).names()) {
			var letters []byte
			for _, ca := range next {
				letters = append(letters, ca.Raw...)
			}
			got = append(got, string(letters))
		}
		assert.Equal(t, test.want, strings.Join(got, " "), name)
	}
}
