package kube

// maxDepth is a little under the 10,000 levels of nesting that a JSON decoder
// follows. An API server stores an object of nearly that depth, and then wraps
// it in a list or an event. Any writer can make one, through managedFields.
const maxDepth = 9900

// withinMaxDepth returns JSON in which the objects and arrays at maxDepth are
// empty, and whether any had content.
func withinMaxDepth(data []byte) (shallow []byte, cut bool) {
	shallow = make([]byte, 0, len(data))
	depth, quoted, escaped := 0, false, false
	for _, c := range data {
		before := depth
		switch {
		case escaped:
			escaped = false
		case c == '"':
			quoted = !quoted
		case quoted:
			escaped = c == '\\'
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			depth--
		}
		if min(before, depth) < maxDepth {
			shallow = append(shallow, c)
		}
	}
	return shallow, len(shallow) < len(data)
}
