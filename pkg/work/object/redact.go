package object

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Redact makes an error about the object safe to show. For a Secret it restates
// an API server's error from its code and field names alone, because validation
// and admission can quote a value in any form. Other errors pass unchanged.
func (id ID) Redact(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !id.IsSecret() {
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
