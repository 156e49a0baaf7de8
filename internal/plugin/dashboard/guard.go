package dashboard

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
)

// policy lets the page load nothing but its own files, and makes the browser refuse to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// protect sets the headers that every reply has.
func protect(header http.Header) {
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
}

// guard keeps out other web sites, which can make the user's browser send requests here.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		protect(w.Header())

		// Checking the host defeats DNS rebinding. The port is not checked, since ssh -L can change it.
		host := (&url.URL{Host: r.Host}).Hostname()
		foreign := func(origin string) bool { return origin != "http://"+r.Host }
		switch {
		case host != "127.0.0.1" && host != "localhost" && host != "::1":
			http.Error(w, "The dashboard answers only as 127.0.0.1 or localhost.", http.StatusForbidden)
		case slices.ContainsFunc(r.Header.Values("Origin"), foreign):
			http.Error(w, "The dashboard answers only its own page.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// requireKey keeps out the machine's other users, who can reach the port too. The key is not a
// cookie, because a browser would send that to their ports as well.
func requireKey(key string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+key)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			reply(w, http.StatusUnauthorized, problem{"Open the address that kubectl sluice dashboard printed. It has a key that is new at each start."})
			return
		}
		next.ServeHTTP(w, r)
	})
}
