package install

// Bootstrap is the credential with which an agent asks to join.
type Bootstrap struct {
	Server string `json:"server"`
	Token  string `json:"token"`
	// CA is PEM. Without it the system's roots are trusted.
	CA []byte `json:"caData,omitempty"`
	// Fallbacks are the hub's further addresses. Token and CA default to the first one's.
	Fallbacks []Bootstrap `json:"fallbacks,omitempty"`
	ClientID  string      `json:"clientID,omitempty"`
}
