package explorer

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// assetPath holds the page's scripts and styles, which are the same for everyone and so need no token.
const assetPath = "/web/"

var headers = map[string]string{
	"Content-Security-Policy":      "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
	"Referrer-Policy":              "no-referrer", // The address holds the token.
	"X-Content-Type-Options":       "nosniff",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Cache-Control":                "no-store",
}

// ServeHTTP answers a request that has the token and comes from no other site.
func (e *Explorer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range headers {
		w.Header().Set(name, value)
	}
	switch origin := r.Header.Get("Origin"); {
	case !e.ownHost(r.Host):
		fail(w, refuse(http.StatusForbidden, "this server does not answer to the host %q; use localhost, or start it with --allow-host", r.Host))
	case origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host:
		fail(w, refuse(http.StatusForbidden, "requests from other sites, such as %q, are refused", origin))
	case !strings.HasPrefix(r.URL.Path, assetPath) && !e.hasToken(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		fail(w, refuse(http.StatusUnauthorized, "the token is missing or out of date; use the link that yatbox serve printed"))
	default:
		e.routes.ServeHTTP(w, r)
	}
}

// ownHost keeps out a site that points its own name at this machine. The port may be
// any, as a container or a tunnel changes it.
func (e *Explorer) ownHost(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	address, _ := netip.ParseAddr(host)
	named := func(name string) bool { return strings.EqualFold(name, host) }
	return address.IsLoopback() || named("localhost") || slices.ContainsFunc(e.options.Hosts, named)
}

func (e *Explorer) hasToken(r *http.Request) bool {
	given, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !bearer {
		given = r.URL.Query().Get("token")
	}
	return subtle.ConstantTimeCompare([]byte(given), []byte(e.options.Token)) == 1
}
