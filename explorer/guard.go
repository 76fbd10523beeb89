package explorer

import (
	"crypto/subtle"
	"fmt"
	"html"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// assetPath holds the page's scripts and styles, which are the same for everyone and so need no token.
const assetPath = "/web/"

var headers = map[string]string{
	"Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",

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
		turnAway(w, r, http.StatusForbidden,
			"this server does not answer to the host %q; use localhost, or start it with --allow-host", r.Host)
	case origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host:
		turnAway(w, r, http.StatusForbidden, "requests from other sites, such as %q, are refused", origin)
	case !strings.HasPrefix(r.URL.Path, assetPath) && !e.hasToken(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		turnAway(w, r, http.StatusUnauthorized,
			"the token is missing or out of date; use the link that yatbox serve printed")
	default:
		e.routes.ServeHTTP(w, r)
	}
}

// turnAway refuses a request: with a page for a person who followed a link, and with JSON for a program.
func turnAway(w http.ResponseWriter, r *http.Request, status int, format string, args ...any) {
	const page = `<!doctype html><html lang="en"><title>yatbox</title><link rel="stylesheet" href="/web/base.css">` +
		`<main class="stack"><h1>yatbox</h1><p class="failure">This link does not work: %s.`
	err := refuse(status, format, args...)
	if !strings.HasPrefix(r.Header.Get("Accept"), "text/html") {
		responderTo(w, r).fail(err)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintf(w, page, html.EscapeString(err.Error()))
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
