package memo

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// Digest names a list of parts by 40 hex digits.
func Digest[T ~string | ~[]byte](parts ...T) string {
	hash := sha256.New()
	var length [8]byte
	for _, part := range parts {
		binary.BigEndian.PutUint64(length[:], uint64(len(part)))
		hash.Write(length[:])
		hash.Write([]byte(part))
	}
	return hex.EncodeToString(hash.Sum(nil)[:20])
}
