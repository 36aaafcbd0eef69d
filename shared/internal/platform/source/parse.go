// Package source reads the files that a job's input names.
package source

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/stores/storekey"
)

// Ref names an upload, the file that a job made, or a key in a store. It is zero for any other source.
type Ref struct{ File, Job, Store, Key string }

// Parse checks a source. Its errors read on from a field's name, and never
// quote the source.
func Parse(source string) (Ref, error) {
	switch schemeOf(source) {
	case "http", "https":
		return Ref{}, outbound.CheckURL(source)
	case "data":
		_, err := decodeData(source)
		return Ref{}, err
	case "sluice":
		return parseRef(source)
	default:
		return Ref{}, errors.New("must be an http(s):// URL, a data: URL, sluice://files/ID, sluice://jobs/ID or sluice://stores/STORE/KEY")
	}
}

func schemeOf(source string) string {
	scheme, _, found := strings.Cut(source, ":")
	if !found {
		return ""
	}
	return strings.ToLower(scheme)
}

func parseRef(source string) (Ref, error) {
	if id, ok := strings.CutPrefix(source, "sluice://files/"); ok && isID(id) {
		return Ref{File: id}, nil
	}
	if id, ok := strings.CutPrefix(source, "sluice://jobs/"); ok && isID(id) {
		return Ref{Job: id}, nil
	}
	if place, ok := strings.CutPrefix(source, "sluice://stores/"); ok {
		store, key, _ := strings.Cut(place, "/")
		if err := storekey.Check(key); err != nil || !isID(store) {
			return Ref{}, fmt.Errorf("must be sluice://stores/STORE/KEY, where KEY %w", cmp.Or(err, errors.New("follows a store's name")))
		}
		return Ref{Store: store, Key: key}, nil
	}
	return Ref{}, errors.New("must be sluice://files/ID, sluice://jobs/ID or sluice://stores/STORE/KEY, where ID is 1 to 64 letters, digits, - or _")
}

func isID(id string) bool {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
	return id != "" && len(id) <= 64 && strings.Trim(id, alphabet) == ""
}

// decodeData returns the content of a data: URL. Base64 may be wrapped,
// unpadded or URL-safe, as common tools write it.
func decodeData(source string) ([]byte, error) {
	header, payload, found := strings.Cut(source, ",")
	if !found {
		return nil, errors.New("is a data: URL without a comma; write it like data:image/png;base64,iVBOR…")
	}
	payload, err := url.PathUnescape(payload)
	if err != nil {
		return nil, errors.New("is a data: URL with a stray % sign; write that as %25")
	}
	if !strings.HasSuffix(strings.ToLower(header), ";base64") {
		return []byte(payload), nil
	}
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(payload, "-_") {
		encoding = base64.RawURLEncoding
	}
	content, err := encoding.DecodeString(strings.TrimRight(payload, "=\r\n"))
	if err != nil {
		return nil, errors.New("is a data: URL with " + err.Error())
	}
	return content, nil
}
