package install

// Refusal is why a release does not suit a cluster. It quotes nothing that the cluster said.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// RequestError is a failed request for one of a release's objects.
type RequestError struct {
	Action string
	Err    error
}

func (e *RequestError) Error() string { return e.Action + ": " + e.Err.Error() }
func (e *RequestError) Unwrap() error { return e.Err }
