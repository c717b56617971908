package dashboard

import (
	"crypto/subtle"
	"net/http"
)

// policy is the Content-Security-Policy. Its trusted-types part makes the browser refuse to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// guard refuses requests from other web sites, including one whose DNS name has been pointed at loopback.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff",
			"Referrer-Policy": "same-origin", "Cache-Control": "no-store",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		switch origin := r.Header.Get("Origin"); {
		case r.Host != "127.0.0.1:"+s.port && r.Host != "localhost:"+s.port:
			http.Error(w, "open the address that `spokectl dashboard` printed; a forwarded port must keep its number",
				http.StatusForbidden)
		case origin != "" && origin != "http://"+r.Host:
			http.Error(w, "other sites may not use the dashboard", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// private requires the secret, to keep out other users of this machine. The secret travels in a header,
// because a browser would send a cookie to their ports too.
func (s *Server) private(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.secret)) != 1 {
			http.Error(w, "open the whole address that `spokectl dashboard` printed, with its secret", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
