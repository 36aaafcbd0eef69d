// Package signing makes the headers of a request that is signed with an HMAC. Vendors
// differ in what they sign and where they want it, so both are templates.
package signing

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Body may stand only in what is signed, and Signature only in a header.
const Body, Signature = "{body}", "{signature}"

// The choices of a Scheme.
var (
	Algorithms = map[string]func() hash.Hash{"sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}
	Encodings  = map[string]func([]byte) string{"hex": hex.EncodeToString, "base64": base64.StdEncoding.EncodeToString}
)

// Scheme is one vendor's way.
type Scheme struct {
	Key, Sign, Algorithm, Encoding string
	Headers                        map[string]string
}

// Names lists what any template may hold.
func Names() []string { return slices.Sorted(maps.Keys(partsOf(&http.Request{URL: &url.URL{}}, nil))) }

func partsOf(req *http.Request, body []byte) map[string]string {
	now, digest := time.Now().UTC(), sha256.Sum256(body)
	path, _, _ := strings.Cut(req.URL.RequestURI(), "?")
	return map[string]string{
		"{method}": req.Method, "{host}": req.Host, "{path}": path, "{query}": req.URL.RawQuery, "{target}": req.URL.RequestURI(),
		"{body_sha256}": hex.EncodeToString(digest[:]), "{nonce}": rand.Text(),
		"{unix}": strconv.FormatInt(now.Unix(), 10), "{unix_ms}": strconv.FormatInt(now.UnixMilli(), 10),
		"{date}": now.Format(time.RFC3339), "{http_date}": now.Format(http.TimeFormat),
	}
}

// fill takes one pass, so that a name in a body stays text.
func fill(template string, parts map[string]string) string {
	var pairs []string
	for name, value := range parts {
		pairs = append(pairs, name, value)
	}
	return strings.NewReplacer(pairs...).Replace(template)
}

// Apply signs a request whose URL is as it will be sent, and gives the signature.
func (s Scheme) Apply(req *http.Request, body []byte) string {
	parts := partsOf(req, body)
	parts[Body] = string(body)
	mac := hmac.New(Algorithms[cmp.Or(s.Algorithm, "sha256")], []byte(s.Key))
	mac.Write([]byte(fill(s.Sign, parts)))
	parts[Signature] = Encodings[cmp.Or(s.Encoding, "hex")](mac.Sum(nil))
	for name, template := range s.Headers {
		req.Header.Set(name, fill(template, parts))
	}
	return parts[Signature]
}
