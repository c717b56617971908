package apply

import (
	"encoding/base64"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/spokelet/spokelet/pkg/work/ignore"
)

// foldStringData moves stringData into data, as the server would. Applied as
// it is, its keys would have no owner, and so be neither repaired nor removed.
func foldStringData(secret manifest) error {
	data, dataOK := secret["data"].(map[string]any)
	text, textOK := secret["stringData"].(map[string]any)
	if !dataOK && secret["data"] != nil || !textOK && secret["stringData"] != nil {
		return permanentError{errors.New("a Secret's data and stringData must be maps of strings")}
	}
	for key, value := range data {
		encoded, ok := value.(string)
		if _, err := base64.StdEncoding.DecodeString(encoded); value != nil && (!ok || err != nil) {
			return permanentError{fmt.Errorf("data.%s is not base64: encode it, or move it to stringData", key)}
		}
	}
	for key, value := range text {
		plain, ok := value.(string)
		if !ok && value != nil {
			return permanentError{fmt.Errorf("stringData.%s is not a string: quote it", key)}
		}
		child(secret, "data")[key] = base64.StdEncoding.EncodeToString([]byte(plain))
	}
	delete(secret, "stringData")
	return nil
}

// asSecretData redirects paths in stringData to where foldStringData puts those keys.
func asSecretData(paths []ignore.Path, raw []byte) []ignore.Path {
	var secret struct {
		StringData map[string]string `json:"stringData"`
	}
	_ = json.Unmarshal(raw, &secret) // foldStringData reports a malformed one
	var folded []ignore.Path
	for _, path := range paths {
		if path[0].Key != "stringData" {
			folded = append(folded, path)
			continue
		}
		for key := range secret.StringData {
			if len(path) == 1 || path[1].Key == key {
				folded = append(folded, ignore.Path{{Key: "data", Index: -1}, {Key: key, Index: -1}})
			}
		}
	}
	return folded
}
