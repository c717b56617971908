package ignore

import (
	"fmt"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// checkQuery admits the part of jq that selects and tests values, and refuses
// the part that builds them. gojq has no memory limit, and a time limit is no
// substitute: `"x" * 2e9` is a single step.
//
// It also makes every .[] optional, so that a missing list matches nothing.
func checkQuery(q *gojq.Query) error {
	if q == nil {
		return nil
	}
	if len(q.FuncDefs) > 0 || len(q.Imports) > 0 || q.Meta != nil {
		return unsupported("a definition or module")
	}
	if slices.ContainsFunc(q.Patterns, func(p *gojq.Pattern) bool { return p.Name == "" }) {
		return unsupported("destructuring")
	}
	switch q.Op {
	case 0, gojq.OpPipe, gojq.OpComma, gojq.OpAlt, gojq.OpAnd, gojq.OpOr, gojq.OpSub, gojq.OpMod,
		gojq.OpEq, gojq.OpNe, gojq.OpGt, gojq.OpGe, gojq.OpLt, gojq.OpLe:
	case gojq.OpAdd:
		if !plain(q.Left, false) && !plain(q.Right, false) {
			return unsupported("+ with no constant on either side")
		}
	default:
		return unsupported("the operator " + q.Op.String())
	}
	if q.Term != nil {
		return checkTerm(q.Term)
	}
	return checkQueries(q.Left, q.Right)
}

func checkQueries(queries ...*gojq.Query) error {
	for _, q := range queries {
		if err := checkQuery(q); err != nil {
			return err
		}
	}
	return nil
}

func checkTerm(t *gojq.Term) error {
	var inner []*gojq.Query
	switch t.Type {
	case gojq.TermTypeIdentity, gojq.TermTypeRecurse:
	case gojq.TermTypeIndex:
		inner = indexQueries(t.Index)
	case gojq.TermTypeQuery:
		inner = append(inner, t.Query)
	case gojq.TermTypeUnary:
		inner = append(inner, &gojq.Query{Term: t.Unary.Term})
	case gojq.TermTypeTry:
		inner = append(inner, t.Try.Body, t.Try.Catch)
	case gojq.TermTypeIf:
		inner = append(inner, t.If.Cond, t.If.Then, t.If.Else)
		for _, branch := range t.If.Elif {
			inner = append(inner, branch.Cond, branch.Then)
		}
	case gojq.TermTypeFunc:
		if !selects(t.Func) {
			return unsupported(t.Func.String())
		}
		inner = append(inner, t.Func.Args...)
	default:
		if !literal(t, true) {
			return unsupported(t.String())
		}
	}

	var suffixes []*gojq.Suffix
	for _, suffix := range t.SuffixList {
		suffixes = append(suffixes, suffix)
		if suffix.Iter {
			suffixes = append(suffixes, &gojq.Suffix{Optional: true})
		}
		if suffix.Index != nil {
			inner = append(inner, indexQueries(suffix.Index)...)
		}
	}
	t.SuffixList = suffixes
	return checkQueries(inner...)
}

func indexQueries(index *gojq.Index) []*gojq.Query {
	queries := []*gojq.Query{index.Start, index.End}
	if index.Str != nil {
		queries = append(queries, &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeString, Str: index.Str}})
	}
	return queries
}

// selects reports whether f is a variable, or a function that cannot be
// chained to make ever larger values.
func selects(f *gojq.Func) bool {
	switch f.Name {
	case "select", "empty", "not", "getpath", "paths", "first", "last", "nth", "limit", "range",
		"any", "all", "isempty", "has", "in", "IN", "contains", "inside", "index", "rindex",
		"length", "keys", "type", "tonumber", "min", "max",
		"test", "startswith", "endswith", "ltrimstr", "rtrimstr", "split", "ascii_downcase", "ascii_upcase",
		"arrays", "objects", "iterables", "booleans", "numbers", "strings", "nulls", "values", "scalars":
		return true
	case "recurse":
		return len(f.Args) == 0
	case "map":
		return len(f.Args) == 1 && f.Args[0].Term != nil && plain(f.Args[0], true)
	}
	return strings.HasPrefix(f.Name, "$") && f.Name != "$ENV"
}

// plain reports whether q is a list of constants or, if allowed, of fields
// such as .a.b.
func plain(q *gojq.Query, fields bool) bool {
	if q == nil || len(q.FuncDefs) > 0 {
		return false
	}
	if q.Term == nil {
		return q.Op == gojq.OpComma && plain(q.Left, fields) && plain(q.Right, fields)
	}
	for _, suffix := range q.Term.SuffixList {
		if suffix.Index == nil || suffix.Index.Name == "" {
			return false
		}
	}
	if q.Term.Type == gojq.TermTypeIndex {
		return fields && q.Term.Index.Name != ""
	}
	return literal(q.Term, false)
}

// literal reports whether t is a scalar, or a list or object of plain values.
func literal(t *gojq.Term, fields bool) bool {
	switch t.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return true
	case gojq.TermTypeString:
		return len(t.Str.Queries) == 0
	case gojq.TermTypeArray:
		return t.Array.Query == nil || plain(t.Array.Query, fields)
	case gojq.TermTypeObject:
		return !slices.ContainsFunc(t.Object.KeyVals, func(kv *gojq.ObjectKeyVal) bool {
			computedKey := kv.KeyQuery != nil || kv.KeyString != nil && len(kv.KeyString.Queries) > 0
			return computedKey || !plain(kv.Val, fields)
		})
	}
	return false
}

func unsupported(what string) error {
	return fmt.Errorf("uses %.100s, which is not supported; use paths, select, comparisons and tests such as startswith",
		what)
}
