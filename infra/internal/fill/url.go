package fill

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

var (
	// startsURL matches a string that is a URL from its start, and endsInURL prose that ends within one.
	startsURL = regexp.MustCompile(`(?i)^\s*(https?://\S*$|mailto:\S*$|sluice://|data:[\w.+-]+/)`)
	endsInURL = regexp.MustCompile(`(?i)(https?://|mailto:)[!#-;=?-~\pL\pN]*$`)
	inHost    = regexp.MustCompile(`(?i)^(https?:[/\\]*|([a-z][a-z\d+.-]*:)?//)[^/?#]*$`)
	// ownDomain matches what follows a name within a domain that is written out.
	ownDomain = regexp.MustCompile(`^[\w-]*(\.[\w-]+){2,}`)

	label    = only(`^[A-Za-z0-9-]+$`, "is one name of a host, and can hold only letters, digits and dashes")
	fileName = only(`^[^/\\.][^/\\]*$`, `is part of a file's name, and cannot be empty, begin with a dot, or hold / or \`)
	base64   = only(`^[\w+/=\s-]*$`, "is not base64")
)

// asURL is for a text that is a URL, or a path with a query.
func (t text) asURL() error {
	if t.isOneCell() {
		t.escapeAll(always(strings.TrimSpace))
		return nil
	}
	for i, h := range t.holes {
		if err := h.inURL(t.around(i)); err != nil {
			return err
		}
	}
	return nil
}

// asProse looks for the holes that are within a link.
func (t text) asProse() error {
	for i, h := range t.holes {
		before, after := t.around(i)
		// In "https://example.com,{{name}}" the link has ended.
		if link := endsInURL.FindString(before); link != "" && (!inHost.MatchString(link) || !strings.ContainsAny(link, ",;)!")) {
			if err := h.inURL(link, after); err != nil {
				return err
			}
		}
	}
	return nil
}

// inURL makes a cell one piece of the part of a URL in which it stands.
func (h *hole) inURL(before, after string) error {
	before = strings.ToLower(strings.TrimSpace(before))
	switch scheme, _, _ := strings.Cut(before, ":"); {
	case scheme == "sluice":
		h.add(fileName) // Sluice takes these as they are written.
	case scheme == "data" && strings.Contains(before, ";base64,"):
		h.add(base64)
	case scheme == "javascript":
		return h.fault("cannot stand in a script")
	case scheme == "data" || strings.ContainsAny(before, "?#"):
		h.add(always(percentEncode))
	case scheme == "mailto" || scheme == "tel":
		h.add(always(func(cell string) string {
			return strings.NewReplacer("%40", "@", "%2B", "+").Replace(percentEncode(strings.TrimSpace(cell)))
		}))
	case before == "" || inHost.MatchString(before) && !ownDomain.MatchString(after):
		return h.fault("would choose the URL's host: write the host out, or let one cell be the whole URL")
	case inHost.MatchString(before):
		h.add(label)
	default:
		h.add(segment(strings.HasSuffix(before, "/") && (after == "" || strings.ContainsAny(after[:1], "/?#"))))
	}
	return nil
}

// segment refuses what would lead to another path however it is encoded: /orders/{{id}} must not become /orders/.
func segment(isWhole bool) escape {
	return func(cell string) (string, error) {
		if cell = strings.TrimSpace(cell); strings.Trim(cell, ".") == "" && (isWhole || cell != "") {
			return "", errors.New("is part of a path, and cannot be empty or only dots")
		}
		return percentEncode(cell), nil
	}
}

// percentEncode leaves only what means nothing in any part of a URL.
func percentEncode(cell string) string { return strings.ReplaceAll(url.QueryEscape(cell), "+", "%20") }
