package work

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/spokelet/spokelet/pkg/work/ignore"
)

func (c *claim) isSecret() bool { return c.Group == "" && c.Kind == "Secret" }

// foldStringData moves stringData into data, as the server would. Applied as
// it is, its keys would have no owner, and so be neither repaired nor removed.
func foldStringData(secret manifest) error {
	data, dataOK := secret["data"].(map[string]any)
	text, textOK := secret["stringData"].(map[string]any)
	if !dataOK && secret["data"] != nil || !textOK && secret["stringData"] != nil {
		return permanent{errors.New("a Secret's data and stringData must be maps of strings")}
	}
	for key, value := range data {
		encoded, ok := value.(string)
		if _, err := base64.StdEncoding.DecodeString(encoded); value != nil && (!ok || err != nil) {
			return permanent{fmt.Errorf("data.%s is not base64: encode it, or move it to stringData", key)}
		}
	}
	for key, value := range text {
		plain, ok := value.(string)
		if !ok && value != nil {
			return permanent{fmt.Errorf("stringData.%s is not a string: quote it", key)}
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

// withoutValues restates an API server's error about a Secret from its
// structure alone. Its text is withheld, because validation and admission can
// quote a value in any form.
func withoutValues(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err
	}
	status := metav1.Status{Code: refusal.ErrStatus.Code, Reason: refusal.ErrStatus.Reason}
	text := fmt.Sprintf("the API server refused the Secret with status %d", status.Code)
	var fields []string
	if details := refusal.ErrStatus.Details; details != nil {
		if apierrors.IsNotFound(err) && details.Kind == "namespaces" {
			return errors.New("the Secret's namespace does not exist")
		}
		status.Details = &metav1.StatusDetails{}
		for _, cause := range details.Causes {
			status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{Type: cause.Type})
			if cause.Field != "" {
				fields = append(fields, fmt.Sprintf("%s (%s)", cause.Field, cause.Type))
			}
		}
	}
	switch {
	case len(fields) > 0:
		text += ", for " + strings.Join(slices.Compact(fields), ", ")
	case apierrors.IsForbidden(err):
		text += ": it is forbidden by RBAC, a quota or an admission rule"
	}
	status.Message = text + "; the server's own words are withheld, since they may quote a value"
	return &apierrors.StatusError{ErrStatus: status}
}
