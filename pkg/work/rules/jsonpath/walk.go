package jsonpath

import (
	"cmp"
	"maps"
	"slices"

	kube "k8s.io/client-go/util/jsonpath"
)

// walker counts its work, because unions and recursive descent multiply it.
type walker struct{ visits int }

func (w *walker) exhausted() bool { return w.visits > maxVisits }

func (w *walker) walk(matches []*Match, nodes []kube.Node) []*Match {
	for _, node := range nodes {
		var next []*Match
		if union, ok := node.(*kube.UnionNode); ok {
			for _, branch := range union.Nodes {
				next = append(next, w.walk(matches, branch.Nodes)...)
			}
		} else {
			for _, m := range matches {
				if w.visits++; w.exhausted() {
					return nil
				}
				next = append(next, w.step(m, node)...)
			}
		}
		matches = next
	}
	return matches
}

func (w *walker) step(m *Match, node kube.Node) []*Match {
	list, isList := m.Value.([]any)
	switch n := node.(type) {
	case *kube.FieldNode:
		fields, _ := m.Value.(map[string]any)
		if value, ok := fields[n.Value]; ok {
			return []*Match{w.child(m, Step{n.Value, -1}, value)}
		}
	case *kube.WildcardNode:
		return w.children(m)
	case *kube.RecursiveNode:
		return w.descend(nil, m)
	case *kube.ArrayNode:
		return w.slice(m, list, n.Params)
	case *kube.FilterNode:
		if isList {
			return slices.DeleteFunc(w.children(m), func(item *Match) bool { return !w.passes(item, n) })
		}
	}
	return nil
}

func (w *walker) child(parent *Match, step Step, value any) *Match {
	w.visits++
	return &Match{Value: value, parent: parent, step: step}
}

func (w *walker) children(m *Match) []*Match {
	var children []*Match
	switch value := m.Value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			children = append(children, w.child(m, Step{key, -1}, value[key]))
		}
	case []any:
		for i, item := range value {
			children = append(children, w.child(m, Step{Index: i}, item))
		}
	}
	return children
}

// descend appends m and everything below it that has children.
func (w *walker) descend(found []*Match, m *Match) []*Match {
	if w.exhausted() {
		return found
	}
	children := w.children(m)
	if len(children) > 0 {
		found = append(found, m)
	}
	for _, child := range children {
		found = w.descend(found, child)
	}
	return found
}

func (w *walker) slice(m *Match, list []any, params [3]kube.ParamsEntry) []*Match {
	start, end, stride := params[0].Value, len(list), 1
	if start < 0 {
		start += len(list)
	}
	switch p := params[1]; {
	case p.Derived: // a single index
		end = start + 1
	case p.Known && p.Value < 0:
		end += p.Value
	case p.Known:
		end = p.Value
	}
	if params[2].Known {
		stride = min(params[2].Value, len(list))
	}
	var items []*Match
	for i := max(start, 0); i < min(end, len(list)); i += stride {
		items = append(items, w.child(m, Step{Index: i}, list[i]))
	}
	return items
}

func (w *walker) passes(item *Match, filter *kube.FilterNode) bool {
	left := w.operand(item, filter.Left)
	if filter.Operator == "exists" {
		return len(left) > 0
	}
	right := w.operand(item, filter.Right)
	return len(left) == 1 && len(right) == 1 && holds(left[0].Value, filter.Operator, right[0].Value)
}

func (w *walker) operand(item *Match, operand *kube.ListNode) []*Match {
	if value, ok := constant(operand); ok {
		return []*Match{{Value: value}}
	}
	return w.walk([]*Match{item}, operand.Nodes)
}

// holds compares two values. Values of different types are only unequal.
func holds(left any, operator string, right any) bool {
	switch l := left.(type) {
	case bool:
		if l == right {
			return operator == "=="
		}
	case string:
		if r, ok := right.(string); ok {
			return ordered(l, operator, r)
		}
	case int64:
		if r, ok := right.(int64); ok {
			return ordered(l, operator, r)
		}
		return holds(float64(l), operator, right)
	case float64:
		switch r := right.(type) {
		case int64:
			return ordered(l, operator, float64(r))
		case float64:
			return ordered(l, operator, r)
		}
	}
	return operator == "!="
}

func ordered[T cmp.Ordered](left T, operator string, right T) bool {
	switch operator {
	case "<":
		return left < right
	case "<=":
		return left <= right
	case ">":
		return left > right
	case ">=":
		return left >= right
	case "!=":
		return left != right
	}
	return left == right
}
