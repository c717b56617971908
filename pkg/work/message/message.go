// Package message bounds the text that the agent puts into conditions, events
// and metrics. Much of that text comes from API servers and webhooks, which
// can send any amount of it.
package message

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxBytes is the greatest length of a message.
const MaxBytes = 1024

// Clip cuts text to MaxBytes, and leaves it valid UTF-8.
func Clip(text string) string {
	if len(text) > MaxBytes {
		text = text[:MaxBytes-len("…")] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// Condition returns a condition whose message is clipped.
func Condition(kind string, status metav1.ConditionStatus, reason, text string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: Clip(text)}
}
