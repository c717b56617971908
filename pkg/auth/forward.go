package auth

import (
	"net/http"

	"k8s.io/apiserver/pkg/authentication/user"
)

const (
	headerUser  = "X-Spokelet-User"
	headerGroup = "X-Spokelet-Group"
)

// Forward returns the headers by which the gateway names a caller whom it has authorized.
func Forward(caller user.Info) http.Header {
	return http.Header{headerUser: {caller.GetName()}, headerGroup: caller.GetGroups()}
}

// Forwarded undoes Forward. It is for requests that are known to come from the gateway.
func Forwarded(header http.Header) (caller user.DefaultInfo, ok bool) {
	caller = user.DefaultInfo{Name: header.Get(headerUser), Groups: header.Values(headerGroup)}
	return caller, caller.Name != "" && len(header.Values(headerUser)) == 1
}
