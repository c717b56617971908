// Package jsonpath evaluates Kubernetes JSONPath over decoded JSON.
//
// It uses client-go's parser but not its evaluator, which does not say where
// a match is, visits maps in random order, has no bound on its work, and
// quotes the object's values in errors. Here a step that does not fit the
// data, such as an index past the end of a list, matches nothing.
package jsonpath

import (
	"errors"
	"fmt"
	"slices"

	kube "k8s.io/client-go/util/jsonpath"
)

const (
	maxLength = 1024
	maxVisits = 200_000
)

// Step is one level of a location: a map key, or a position in a list.
type Step struct {
	Key   string
	Index int // -1 for a map key
}

// Match is a value that an expression selects. Value is shared with the object.
type Match struct {
	Value  any
	parent *Match
	step   Step
}

// Steps returns the way from the object's root to the match.
func (m *Match) Steps() []Step {
	var steps []Step
	for ; m.parent != nil; m = m.parent {
		steps = append(steps, m.step)
	}
	slices.Reverse(steps)
	return steps
}

// Find returns what expr, written without braces, selects in obj. The order is
// stable: lists by position, maps by key. Errors hold nothing from obj.
func Find(obj map[string]any, expr string) ([]*Match, error) {
	root := []*Match{{Value: obj}}
	if expr == "." {
		return root, nil
	}
	nodes, err := parse(expr)
	if err != nil {
		return nil, err
	}
	var w walker
	matches := w.walk(root, nodes)
	if w.exhausted() {
		return nil, fmt.Errorf("visits more than %d values; make it more specific", maxVisits)
	}
	return matches, nil
}

func parse(expr string) ([]kube.Node, error) {
	if len(expr) > maxLength {
		return nil, fmt.Errorf("is longer than %d bytes", maxLength)
	}
	parsed, err := kube.Parse("", "{"+expr+"}")
	if err != nil {
		return nil, fmt.Errorf("is not a JSONPath such as .spec.replicas: %w", err)
	}
	list, ok := parsed.Root.Nodes[0].(*kube.ListNode)
	if !ok || len(parsed.Root.Nodes) > 1 {
		return nil, errors.New("must be one path, without braces")
	}
	return list.Nodes, check(list.Nodes)
}

// check refuses what the parser accepts but cannot select anything, so that a
// mistake is reported whatever the object holds.
func check(nodes []kube.Node) error {
	for _, node := range nodes {
		var err error
		switch n := node.(type) {
		case *kube.WildcardNode, *kube.RecursiveNode:
		case *kube.FieldNode:
			if n.Value == "" {
				err = errors.New("has a dot with no field name after it")
			}
		case *kube.ArrayNode:
			if stride := n.Params[2]; stride.Known && stride.Value <= 0 {
				err = errors.New("has a slice whose step is not positive")
			}
		case *kube.UnionNode:
			for _, branch := range n.Nodes {
				if err := check(branch.Nodes); err != nil {
					return err
				}
			}
		case *kube.FilterNode:
			err = checkFilter(n)
		default:
			err = errors.New("has a bare word or constant; start each field with a dot, and quote strings in filters")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkFilter(filter *kube.FilterNode) error {
	switch filter.Operator {
	case "exists", "==", "!=", "<", "<=", ">", ">=":
	default:
		return fmt.Errorf("has the unknown operator %s; use ==, !=, <, <=, > or >=", filter.Operator)
	}
	for _, side := range []*kube.ListNode{filter.Left, filter.Right} {
		if _, ok := constant(side); ok {
			continue
		}
		if err := check(side.Nodes); err != nil {
			return err
		}
	}
	return nil
}

// constant returns the value of a filter's operand, if it is a literal.
func constant(operand *kube.ListNode) (any, bool) {
	if len(operand.Nodes) != 1 {
		return nil, false
	}
	switch n := operand.Nodes[0].(type) {
	case *kube.TextNode:
		return n.Text, true
	case *kube.IntNode:
		return int64(n.Value), true
	case *kube.FloatNode:
		return n.Value, true
	case *kube.BoolNode:
		return n.Value, true
	}
	return nil, false
}
