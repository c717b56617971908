package rules

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/utils/lru"
)

const (
	maxExpressionBytes = 16 << 10
	cachedPrograms     = 128
	interruptEvery     = 100 // iterations of a comprehension
)

// programKey identifies a program. Only a message's expression sees `result`.
type programKey struct {
	text      string
	isMessage bool
}

// compiled keeps failures too, so that a broken rule is not compiled again.
type compiled struct {
	program cel.Program
	err     error
}

var (
	programs = sync.OnceValue(func() *lru.Cache { return lru.New(cachedPrograms) })

	ruleEnv = sync.OnceValues(func() (*cel.Env, error) {
		return cel.NewEnv(
			cel.Variable("object", cel.DynType),
			cel.OptionalTypes(),
			ext.Strings(),
			library.Lists(),
			library.Regex(),
			library.URLs(),
			library.Quantity(),
			library.IP(),
			library.CIDR(),
			library.Format(),
			library.SemverLib(),
			cel.Function("hasConditions",
				cel.Overload("has_conditions_dyn", []*cel.Type{cel.DynType}, cel.BoolType, cel.UnaryBinding(hasConditions))),
		)
	})

	messageEnv = sync.OnceValues(func() (*cel.Env, error) {
		env, err := ruleEnv()
		if err != nil {
			return nil, err
		}
		return env.Extend(cel.Variable("result", cel.BoolType))
	})
)

func programFor(src programKey) (cel.Program, error) {
	if len(src.text) > maxExpressionBytes {
		return nil, fmt.Errorf("the expression is longer than %d bytes; split it", maxExpressionBytes)
	}
	cached, _ := programs().Get(src)
	entry, ok := cached.(compiled)
	if !ok {
		entry.program, entry.err = compile(src)
		programs().Add(src, entry)
	}
	return entry.program, entry.err
}

func compile(src programKey) (cel.Program, error) {
	newEnv := ruleEnv
	if src.isMessage {
		newEnv = messageEnv
	}
	env, err := newEnv()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errInternal, err)
	}
	ast, issues := env.Compile(src.text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("cannot compile %.200q: %d:%d: %s", src.text, first.Location.Line(), first.Location.Column()+1,
			first.Message)
	}
	program, err := env.Program(ast,
		cel.CostLimit(callCostLimit),
		cel.CostTracking(&costs{}),
		cel.InterruptCheckFrequency(interruptEvery))
	if err != nil {
		// Planning fails on constants such as a malformed regular expression.
		return nil, fmt.Errorf("cannot compile %.200q: %w", src.text, err)
	}
	return program, nil
}

// hasConditions reports whether a status has a non-empty list of conditions.
func hasConditions(status ref.Val) ref.Val {
	fields, ok := status.(traits.Mapper)
	if !ok {
		return types.False
	}
	conditions, _ := fields.Find(types.String("conditions"))
	list, ok := conditions.(traits.Lister)
	return types.Bool(ok && list.Size() != types.IntZero)
}

// costs adds to Kubernetes' prices one for joining strings. CEL charges a flat
// 1 when their type is known only at run time, as it is for all of `object`,
// which would let a short expression double a string until memory runs out.
type costs struct{ library.CostEstimator }

func (c *costs) CallCost(function, overload string, args []ref.Val, result ref.Val) *uint64 {
	if text, ok := result.(types.String); ok && function == operators.Add {
		return new(1 + uint64(float64(len(text))*common.StringTraversalCostFactor))
	}
	return c.CostEstimator.CallCost(function, overload, args, result)
}
