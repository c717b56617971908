package install

// Refusal says why a release cannot be installed on a cluster. It quotes nothing from
// the cluster's responses, so it is safe to show in the status of a ClusterImport.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// RequestError is a failed request for one of a release's objects.
type RequestError struct {
	Action string
	Err    error
}

func (e *RequestError) Error() string { return e.Action + ": " + e.Err.Error() }
func (e *RequestError) Unwrap() error { return e.Err }
