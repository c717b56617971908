package cli

import (
	"fmt"
	"os"

	"k8s.io/client-go/util/cert"
)

func readCA(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the hub's CA: %w", err)
	}
	return certificatesOf(data, path)
}

// certificatesOf keeps only the certificates of a PEM bundle, so that a key
// stored beside them is never passed on.
func certificatesOf(bundle []byte, source string) ([]byte, error) {
	certificates, err := cert.ParseCertsPEM(bundle)
	if err != nil {
		return nil, fmt.Errorf("%s holds no valid PEM certificate: use the hub's CA, "+
			"which the command from `spokectl get token` carries", source)
	}
	return cert.EncodeCertificates(certificates...)
}
