package ignore

import "slices"

// identifyingKeys are Kubernetes' usual merge keys, strongest first.
var identifyingKeys = [...]string{
	"name", "containerPort", "port", "mountPath", "type", "key", "ip", "devicePath", "topologyKey", "uid", "protocol",
}

// pairing finds the place in live that matches a place in manifest.
type pairing struct {
	manifest, live map[string]any
	ignored        []Path // sorted
}

// liveValue follows path, which exists in the manifest, through live. It
// returns the value there, or else the steps that it could not take.
func (p pairing) liveValue(path Path) (value any, unmatched Path) {
	var mine, theirs any = p.manifest, p.live
	for i, step := range path {
		liveStep := step
		if list, ok := mine.([]any); ok {
			liveList, _ := theirs.([]any)
			liveStep.Index = p.counterpart(path[:i+1], list, liveList)
		}
		var found bool
		if theirs, found = lookup(theirs, liveStep); !found {
			return nil, path[i:]
		}
		mine, _ = lookup(mine, step)
	}
	return theirs, nil
}

// counterpart returns the position in liveList of the element of list at path,
// or len(liveList). It narrows both lists key by key, because one key is not
// always enough: a volume can be mounted twice, and a port serve two protocols.
func (p pairing) counterpart(path Path, list, liveList []any) int {
	_, at := path.split()
	mine, theirs := positions(list), positions(liveList)
	for _, name := range identifyingKeys {
		want := identity(list[at.Index], name)
		if want == nil {
			continue
		}
		alike := having(liveList, theirs, name, want)
		if len(alike) == 0 && p.isIgnored(append(slices.Clip(path), key(name))) {
			continue // the cluster is free to change this key
		}
		mine, theirs = having(list, mine, name, want), alike
		if len(mine) == 1 && len(theirs) <= 1 {
			break
		}
	}
	if rank := slices.Index(mine, at.Index); rank < len(theirs) {
		return theirs[rank]
	}
	return len(liveList)
}

func (p pairing) isIgnored(path Path) bool {
	_, found := slices.BinarySearchFunc(p.ignored, path, comparePaths)
	return found
}

// identity returns the scalar that element has under name, or nil.
func identity(element any, name string) any {
	fields, _ := element.(map[string]any)
	switch value := fields[name].(type) {
	case string, int64, float64, bool:
		return value
	}
	if name == "protocol" && (fields["port"] != nil || fields["containerPort"] != nil) {
		return "TCP" // the API server's default, which only live spells out
	}
	return nil
}

func positions(list []any) []int {
	all := make([]int, len(list))
	for i := range all {
		all[i] = i
	}
	return all
}

func having(list []any, among []int, name string, want any) []int {
	var found []int
	for _, i := range among {
		if identity(list[i], name) == want {
			found = append(found, i)
		}
	}
	return found
}
