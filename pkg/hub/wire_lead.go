package hub

import "github.com/spokelet/spokelet/pkg/hub/invitation"

func init() { jobs["invitation"] = invitation.New }
