package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"pgregory.net/rapid"
)

func celRule(name string, expressions ...string) workv1.ConditionRule {
	return workv1.ConditionRule{Type: workv1.CelConditionExpressionsType, Condition: name, CelExpressions: expressions}
}

// outcome evaluates one rule to "Status Reason: Message".
func outcome(ctx context.Context, obj *unstructured.Unstructured, rule workv1.ConditionRule) string {
	var lines []string
	for _, c := range Conditions(ctx, obj, []workv1.ConditionRule{rule}) {
		lines = append(lines, fmt.Sprintf("%s %s: %s", c.Status, strings.TrimPrefix(c.Reason, "ConditionRule"), c.Message))
	}
	return strings.Join(lines, "\n")
}

func TestCELOutcomes(t *testing.T) {
	obj := object(t, "v1 Thing", `{"n": 2}`)
	for want, expressions := range map[string][]string{
		"True Evaluated: Manifest is Up":                                          {"object.n == 2", "true"},
		"False Evaluated: Manifest is not Up":                                     {"true", "object.n > 2", "never reached"},
		"False ExpressionError: no such key: gone":                                {"object.gone"},
		"False ExpressionError: the expression must give a bool, not int":         {"object.n"},
		`False ExpressionError: cannot compile "1 +": 1:4: Syntax error`:          {"1 +"},
		`False ExpressionError: cannot compile "result": 1:1: undeclared`:         {"result"},
		`False ExpressionError: cannot compile "'a'.find('(') == ''": error pars`: {"'a'.find('(') == ''"},
		"False ExpressionError: the expression is longer than":                    {strings.Repeat(" ", maxExpressionBytes) + "true"},
	} {
		assert.Contains(t, outcome(t.Context(), obj, celRule("Up", expressions...)), want)
	}
}

func TestCELLibraries(t *testing.T) {
	obj := object(t, "v1 Thing",
		`{"full": {"conditions": [{}]}, "empty": {"conditions": []}, "odd": {"conditions": "x"}, "none": {}, "l": [1, 2]}`)
	for _, expression := range []string{
		`object.?gone.orValue(1) == 1`,
		`'A b'.lowerAscii().split(' ') == ['a', 'b']`,
		`object.l.isSorted() && [1, 2].sum() == 3`,
		`'a12'.find('[0-9]+') == '12'`,
		`url('https://example.com/x').getHost() == 'example.com'`,
		`quantity('1Gi').isGreaterThan(quantity('1G'))`,
		`cidr('10.0.0.0/8').containsIP(ip('10.1.2.3'))`,
		`!format.dns1123Label().validate('ok').hasValue()`,
		`semver('1.2.3').isLessThan(semver('1.10.0'))`,
		`hasConditions(object.full)`,
		`![object.empty, object.odd, object.none, object.l, null].exists(s, hasConditions(s))`,
	} {
		assert.Equal(t, "True Evaluated: Manifest is Up", outcome(t.Context(), obj, celRule("Up", expression)), expression)
	}
}

func TestMessages(t *testing.T) {
	obj := object(t, "v1 Thing", `{"s": "text"}`)
	for expression, want := range map[string]string{
		``:                                "fixed",
		`''`:                              "fixed",
		`object.s + ' ' + string(result)`: "text true",
		`1`:                               "messageExpression: the expression must give a string, not int",
		`object.gone`:                     "messageExpression: no such key: gone",
	} {
		rule := celRule("Up", "true")
		rule.Message, rule.MessageExpression = "fixed", expression
		assert.Equal(t, "True Evaluated: "+want, outcome(t.Context(), obj, rule))
	}
}

func TestWellKnownConditions(t *testing.T) {
	rule := workv1.ConditionRule{Type: workv1.WellKnownConditionsType, Condition: "Complete"}
	for _, tt := range []struct{ kind, status, want string }{
		{"batch/v1 Job", `{"conditions": [{"type": "Complete", "status": "True"}]}`, "True Evaluated: Job is finished"},
		{"batch/v1 Job", `{"conditions": [{"type": "Failed", "status": "True"}]}`, "True Evaluated: Job is finished"},
		{"batch/v1 Job", `{"conditions": [{"type": "Failed", "status": "False"}, {"type": "Suspended", "status": "True"}]}`, "False Evaluated: Job is not finished"},
		{"batch/v1 Job", `null`, "False Evaluated: Job is not finished"},
		{"v1 Pod", `{"phase": "Succeeded"}`, "True Evaluated: Pod is in phase Succeeded"},
		{"v1 Pod", `{"phase": "Failed"}`, "True Evaluated: Pod is in phase Failed"},
		{"v1 Pod", `{"phase": "Running"}`, "False Evaluated: Pod is in phase Running"},
		{"apps/v1 Deployment", `{}`, ""},
	} {
		assert.Equal(t, tt.want, outcome(t.Context(), object(t, tt.kind, `{"status": `+tt.status+`}`), rule))
	}

	job := object(t, "batch/v1 Job", `{}`)
	rule.MessageExpression = `object.kind + ' ' + string(result)`
	assert.Equal(t, "False Evaluated: Job false", outcome(t.Context(), job, rule))
	rule.Condition = "Other"
	assert.Empty(t, outcome(t.Context(), job, rule))
}

func TestCostLimits(t *testing.T) {
	obj := object(t, "v1 Thing", fmt.Sprintf(`{"s": %q}`, strings.Repeat("x", 1_000_000)))
	for _, expression := range []string{
		"[object.s]" + strings.Repeat(".map(s, s + s)", 6) + ".size() == 1",
		"[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11].all(i, object.s.lowerAscii() != '')",
	} {
		assert.Contains(t, outcome(t.Context(), obj, celRule("Up", expression)),
			"False ExpressionError: the expression exceeds the cost limit of 1000000;")
	}

	// Each rule costs a little over 800,000, so the thirteenth passes the budget.
	var rules []workv1.ConditionRule
	for i := range 14 {
		rules = append(rules, celRule(fmt.Sprint("C", i), "[1, 2, 3, 4].all(i, object.s + object.s != '')"))
	}
	conditions := Conditions(t.Context(), obj, rules)
	require.Len(t, conditions, 14)
	require.Equal(t, metav1.ConditionTrue, conditions[11].Status)
	for _, c := range conditions[12:] {
		require.Equal(t, workv1.ConditionRuleExpressionError, c.Reason)
		require.Contains(t, c.Message, "together exceed the cost limit of 10000000")
	}
}

func TestInterruption(t *testing.T) {
	obj := object(t, "v1 Thing", `{}`)
	obj.Object["l"] = slices.Repeat([]any{true}, 2000)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.Equal(t, "Unknown InternalError: the rule could not be evaluated: context deadline exceeded",
		outcome(ctx, obj, celRule("Up", "object.l.all(a, object.l.all(b, b))")))
}

func TestSecretValuesStayOutOfMessages(t *testing.T) {
	const fields = `{"data": {"password": "hunter2"}}`
	leaking := []workv1.ConditionRule{
		celRule("Up", "object.data[object.data.password] == ''"),
		celRule("Up", "ip(object.data.password).family() == 4"),
		{Type: workv1.CelConditionExpressionsType, Condition: "Up", MessageExpression: "object.data.password"},
	}
	for _, rule := range leaking {
		require.Contains(t, outcome(t.Context(), object(t, "v1 ConfigMap", fields), rule), "hunter2")
		require.NotContains(t, outcome(t.Context(), object(t, "v1 Secret", fields), rule), "hunter2")
	}
	require.Equal(t, "True Evaluated: Manifest is Up",
		outcome(t.Context(), object(t, "v1 Secret", fields), celRule("Up", "has(object.data.password)")))
}

func TestInvalidRules(t *testing.T) {
	longest := strings.Repeat("a", 316)
	conditions := Conditions(t.Context(), object(t, "v1 Thing", `{}`), []workv1.ConditionRule{
		celRule("Not valid", "true"),
		celRule("", "true"),
		celRule(longest+"a", "true"),
		celRule(InvalidRuleCondition, "true"),
		celRule("example.com/Up", "true"),
		celRule("example.com/Up", "false"),
		celRule(longest, "true"),
		{Type: "Lua", Condition: "Other"},
	})
	var got []string
	for _, c := range conditions {
		got = append(got, fmt.Sprint(c.Type, " ", c.Status, " ", c.Reason))
	}
	require.Equal(t, []string{
		"example.com/Up True ConditionRuleEvaluated",
		longest + " True ConditionRuleEvaluated",
		"Other Unknown ConditionRuleInvalid",
		"InvalidConditionRule Unknown ConditionRuleInvalid",
	}, got)
	require.Contains(t, conditions[3].Message, `"Not valid"`)
}

func TestMessagesAreBoundedUTF8(t *testing.T) {
	obj := object(t, "v1 Thing", `{}`)
	rapid.Check(t, func(t *rapid.T) {
		rule := celRule("Up")
		rule.Message = strings.Repeat("x", rapid.IntRange(1000, 1030).Draw(t, "length")) +
			strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"é", "😀", "\xff", "a"})).Draw(t, "tail"), "")
		message := Conditions(t.Context(), obj, []workv1.ConditionRule{rule})[0].Message
		require.LessOrEqual(t, len(message), 1024)
		require.True(t, utf8.ValidString(message))
		if len(rule.Message) <= 1024 && utf8.ValidString(rule.Message) {
			require.Equal(t, rule.Message, message)
		}
	})
}

func TestProgramsAreSharedAndBounded(t *testing.T) {
	first, err := programFor(programKey{text: "1 == 1"})
	require.NoError(t, err)
	second, err := programFor(programKey{text: "1 == 1"})
	require.NoError(t, err)
	require.Same(t, first, second)

	obj := object(t, "v1 Thing", `{"n": -1}`)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range cachedPrograms + 10 {
				assert.Equal(t, "True Evaluated: Manifest is Up",
					outcome(t.Context(), obj, celRule("Up", fmt.Sprint("object.n < ", i))))
			}
		})
	}
	wg.Wait()
	require.Equal(t, cachedPrograms, programs().Len())
}
