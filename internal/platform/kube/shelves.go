package kube

// shelves hold objects by namespace and name.
type shelves[T Object] map[string]map[string]T

func (s shelves[T]) find(like T) (T, bool) {
	obj, ok := s[like.GetNamespace()][like.GetName()]
	return obj, ok
}

func (s shelves[T]) put(obj T) {
	namespace := obj.GetNamespace()
	if s[namespace] == nil {
		s[namespace] = map[string]T{}
	}
	s[namespace][obj.GetName()] = obj
}

func (s shelves[T]) drop(obj T) {
	namespace := obj.GetNamespace()
	if delete(s[namespace], obj.GetName()); len(s[namespace]) == 0 {
		delete(s, namespace)
	}
}

func (s shelves[T]) all(yield func(T) bool) {
	for _, shelf := range s {
		for _, obj := range shelf {
			if !yield(obj) {
				return
			}
		}
	}
}
