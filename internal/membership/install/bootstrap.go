package install

// Bootstrap is the hub's address and the join token, with which an agent asks to join.
type Bootstrap struct {
	Server string `json:"server"`
	Token  string `json:"token"`
	// CA is the hub's CA bundle, as PEM. Without it the system's roots are trusted.
	CA []byte `json:"caData,omitempty"`
	// Fallbacks are other addresses of the hub, which the agent tries when Server is unreachable.
	// Their Token and CA default to those above.
	Fallbacks []Bootstrap `json:"fallbacks,omitempty"`
	// ClientID, if set, selects a cluster that was created on the hub beforehand.
	ClientID string `json:"clientID,omitempty"`
}
