package saved

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	workv1 "open-cluster-management.io/api/work/v1"
)

// A copy is one field of a Secret: the ManifestWork as gzipped JSON, with its
// key as the gzip header's name and its stamp as the comment.

// maxDecoded is above any object that an API server stores.
const maxDecoded = 8 << 20

func fieldOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:12]) + ".json.gz"
}

// encoder lasts one batch, because a gzip writer holds a megabyte.
type encoder struct{ zip *gzip.Writer }

func (e *encoder) encode(key, stamp string, work *workv1.ManifestWork) ([]byte, error) {
	var out bytes.Buffer
	if e.zip == nil {
		e.zip, _ = gzip.NewWriterLevel(&out, gzip.BestSpeed) // the level is valid
	}
	e.zip.Reset(&out)
	e.zip.Name, e.zip.Comment = key, stamp
	if err := json.NewEncoder(e.zip).Encode(work); err != nil {
		return nil, err
	}
	if err := e.zip.Close(); err != nil {
		return nil, err
	}
	if out.Len() > corev1.MaxSecretSize {
		return nil, fmt.Errorf("it takes %d bytes compressed, more than a Secret holds", out.Len())
	}
	return out.Bytes(), nil
}

func header(data []byte) (key, stamp string, err error) {
	zip, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return "", "", err
	}
	return zip.Name, zip.Comment, nil
}

func decode(data []byte) (key string, work *workv1.ManifestWork, err error) {
	zip, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return "", nil, err
	}
	// Reading to the end is what verifies the checksum.
	text, err := io.ReadAll(io.LimitReader(zip, maxDecoded))
	if err != nil {
		return "", nil, err
	}
	work = &workv1.ManifestWork{}
	return zip.Name, work, json.Unmarshal(text, work)
}
