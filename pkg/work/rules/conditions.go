package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
)

// InvalidRuleCondition is the type of the one condition that reports the rules
// whose own type the hub would reject. No rule may use it.
const InvalidRuleCondition = "InvalidConditionRule"

const (
	maxMessageBytes = 1024
	maxTypeBytes    = 316
)

// typePattern is the schema's pattern for metav1.Condition.Type.
var typePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(
		`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$`)
})

// Conditions evaluates rules and returns their conditions, with only Type,
// Status, Reason and Message set. Of several rules for one type, the first
// counts. A WellKnownConditions rule that does not apply to obj gives no
// condition, because one rule may be matched to objects of many kinds. Rules
// that ctx interrupts, or that are not done after five seconds, are Unknown.
//
// No value of a Secret reaches a message: its messageExpression is not
// evaluated, and its evaluation errors carry no detail.
func Conditions(ctx context.Context, obj *unstructured.Unstructured, rules []workv1.ConditionRule) []metav1.Condition {
	var (
		conditions []metav1.Condition
		badTypes   []string
	)
	ctx, cancel := context.WithTimeout(ctx, manifestTimeLimit)
	defer cancel()
	e := newEvaluator(obj)
	for _, rule := range rules {
		if meta.FindStatusCondition(conditions, rule.Condition) != nil {
			continue
		}
		switch {
		case rule.Type == workv1.WellKnownConditionsType:
			if v, ok := wellKnownCondition(obj, rule.Condition); ok {
				conditions = append(conditions, evaluated(ctx, e, rule, v))
			}
		case !validType(rule.Condition):
			badTypes = append(badTypes, rule.Condition)
		case rule.Type == workv1.CelConditionExpressionsType:
			conditions = append(conditions, celCondition(ctx, e, rule))
		default:
			conditions = append(conditions, newCondition(rule.Condition, metav1.ConditionUnknown, workv1.ConditionRuleInvalid,
				fmt.Sprintf("unknown condition rule type %q; use CEL or WellKnownConditions", rule.Type)))
		}
	}
	if len(badTypes) > 0 {
		conditions = append(
			conditions,
			newCondition(
				InvalidRuleCondition,
				metav1.ConditionUnknown,
				workv1.ConditionRuleInvalid,
				fmt.Sprintf("a rule's condition must be a name such as Synced or example.com/Synced, of at most %d characters, "+
					"and not %s; rename %.100q", maxTypeBytes, InvalidRuleCondition, badTypes),
			),
		)
	}
	return conditions
}

func validType(name string) bool {
	return name != InvalidRuleCondition && len(name) <= maxTypeBytes && typePattern().MatchString(name)
}

func celCondition(ctx context.Context, e *evaluator, rule workv1.ConditionRule) metav1.Condition {
	for _, expression := range rule.CelExpressions {
		holds, err := e.test(ctx, expression)
		switch {
		case errors.Is(err, errInternal):
			return newCondition(rule.Condition, metav1.ConditionUnknown, workv1.ConditionRuleInternalError, err.Error())
		case err != nil:
			return newCondition(rule.Condition, metav1.ConditionFalse, workv1.ConditionRuleExpressionError, err.Error())
		case !holds:
			return evaluated(ctx, e, rule, verdict{false, "Manifest is not " + rule.Condition})
		}
	}
	return evaluated(ctx, e, rule, verdict{true, "Manifest is " + rule.Condition})
}

// evaluated words a verdict. A broken messageExpression changes only the message.
func evaluated(ctx context.Context, e *evaluator, rule workv1.ConditionRule, v verdict) metav1.Condition {
	var message string
	if rule.MessageExpression != "" && !e.secret {
		var err error
		if message, err = e.message(ctx, rule.MessageExpression, v.holds); err != nil {
			message = "messageExpression: " + err.Error()
		}
	}
	status := metav1.ConditionFalse
	if v.holds {
		status = metav1.ConditionTrue
	}
	return newCondition(rule.Condition, status, workv1.ConditionRuleEvaluated, cmp.Or(message, rule.Message, v.message))
}

func newCondition(name string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	message = strings.ToValidUTF8(message, "\uFFFD")
	if len(message) > maxMessageBytes {
		const ellipsis = "..."
		message = strings.ToValidUTF8(message[:maxMessageBytes-len(ellipsis)], "") + ellipsis
	}
	return metav1.Condition{Type: name, Status: status, Reason: reason, Message: message}
}
