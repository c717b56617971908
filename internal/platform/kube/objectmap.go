package kube

// objectMap holds objects by namespace and name.
type objectMap[T Object] map[string]map[string]T

func (s objectMap[T]) find(like T) (T, bool) {
	obj, ok := s[like.GetNamespace()][like.GetName()]
	return obj, ok
}

func (s objectMap[T]) put(obj T) {
	namespace := obj.GetNamespace()
	if s[namespace] == nil {
		s[namespace] = map[string]T{}
	}
	s[namespace][obj.GetName()] = obj
}

func (s objectMap[T]) drop(obj T) {
	namespace := obj.GetNamespace()
	if delete(s[namespace], obj.GetName()); len(s[namespace]) == 0 {
		delete(s, namespace)
	}
}

func (s objectMap[T]) all(yield func(T) bool) {
	for _, inNamespace := range s {
		for _, obj := range inNamespace {
			if !yield(obj) {
				return
			}
		}
	}
}
