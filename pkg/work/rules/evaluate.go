package rules

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The cost limits are those of Kubernetes' own CEL validation.
const (
	callCostLimit     = 1_000_000
	manifestCostLimit = 10_000_000
)

// manifestTimeLimit backs up the cost limits: counting cost takes time that
// grows with the square of a list's length.
const manifestTimeLimit = 5 * time.Second

// errInternal marks a failure that is not the expression's fault.
var errInternal = errors.New("the rule could not be evaluated")

// evaluator runs the expressions of one manifest against one cost budget.
type evaluator struct {
	object map[string]any
	secret bool
	spent  uint64
}

func newEvaluator(obj *unstructured.Unstructured) *evaluator {
	return &evaluator{object: obj.Object, secret: kindOf(obj) == kindSecret}
}

func (e *evaluator) test(ctx context.Context, expression string) (bool, error) {
	out, err := e.run(ctx, programKey{text: expression}, map[string]any{"object": e.object})
	if err != nil {
		return false, err
	}
	holds, ok := out.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the expression must give a bool, not %s", out.Type().TypeName())
	}
	return bool(holds), nil
}

func (e *evaluator) message(ctx context.Context, expression string, result bool) (string, error) {
	variables := map[string]any{"object": e.object, "result": result}
	out, err := e.run(ctx, programKey{text: expression, isMessage: true}, variables)
	if err != nil {
		return "", err
	}
	message, ok := out.(types.String)
	if !ok {
		return "", fmt.Errorf("the expression must give a string, not %s", out.Type().TypeName())
	}
	return string(message), nil
}

func (e *evaluator) run(ctx context.Context, src programKey, variables map[string]any) (ref.Val, error) {
	if err := e.stopped(ctx); err != nil {
		return nil, err
	}
	program, err := programFor(src)
	if err != nil {
		return nil, err
	}
	out, details, err := program.ContextEval(ctx, variables)
	if cost := details.ActualCost(); cost != nil {
		// One costly call must not use up the budget of the rules after it.
		e.spent += min(*cost, callCostLimit)
	}
	if err := e.stopped(ctx); err != nil {
		return nil, err
	}
	cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err)
	switch {
	case ok && cancelled.Cause == interpreter.CostLimitExceeded:
		return nil, fmt.Errorf("the expression exceeds the cost limit of %d; simplify it", callCostLimit)
	case err != nil && e.secret:
		return nil, errors.New("the expression failed; the cause is withheld because the object is a Secret")
	}
	return out, err
}

// stopped says why no more expressions may run.
func (e *evaluator) stopped(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", errInternal, err)
	}
	if e.spent > manifestCostLimit {
		return fmt.Errorf("the manifest's rules together exceed the cost limit of %d; use fewer or simpler ones",
			manifestCostLimit)
	}
	return nil
}
