// Package conceal hides the credentials in a request from readers outside the
// scope that gave them. It errs on the side of hiding.
package conceal

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

const hidden = "[hidden]"

var (
	credentialWords = []string{"secret", "token", "passw", "apikey", "accesskey", "privatekey", "authorization", "credential", "signature", "cookie"}
	separators      = strings.NewReplacer("-", "", "_", "")
	plainHeaders    = []string{"content-type", "accept", "accept-language", "user-agent"}
)

// NamesCredential reports whether a header, parameter or field of this name is likely to hold one.
func NamesCredential(name string) bool {
	name = separators.Replace(strings.ToLower(name))
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(name, word) })
}

// Address leaves only the host of a URL that is called: a webhook's path is often its secret.
func Address(address string) string {
	parsed, err := url.Parse(address)
	switch {
	case address == "":
		return ""
	case err != nil || parsed.Host == "":
		return hidden
	case strings.TrimSuffix(address, "/") == parsed.Scheme+"://"+parsed.Host:
		return address
	}
	return parsed.Scheme + "://" + parsed.Host + "/" + hidden
}

// Request conceals a job's request.
func Request(request job.Request) job.Request {
	request.CallbackURL = Address(request.CallbackURL)
	request.Input = Input(request.Kind, request.Input)
	return request
}

// Input conceals a job's input.
func Input(kind string, input json.RawMessage) json.RawMessage {
	return rewrite(input, func(path []step, text string) string { return inInput(kind, path, text) })
}

// Line conceals a line of a batch.
func Line(line json.RawMessage) json.RawMessage {
	var request struct{ Kind string }
	_ = json.Unmarshal(line, &request) // A line in OpenAI's format has no kind.
	return rewrite(line, func(path []step, text string) string {
		if len(path) < 2 {
			return inInput("", path, text)
		}
		return inInput(request.Kind, path[1:], text)
	})
}

// step is one level of the path to a value.
type step struct {
	// name is in lower case, and empty within an array.
	name string
	// secret says that this name, or one before it, names a credential.
	secret bool
}

// inInput gives what is shown of the string at a path.
func inInput(kind string, path []step, text string) string {
	var first, field string
	if len(path) > 0 {
		first = path[0].name
	}
	if len(path) == 1 {
		field = first
	}
	isHTTP := kind == "http.request"
	switch {
	case field == "callback_url", first == "url" && (isHTTP || kind == "webhook.callback"):
		return Address(text)
	case len(path) > 0 && path[len(path)-1].secret,
		isHTTP && first == "headers" && (len(path) != 2 || !slices.Contains(plainHeaders, path[1].name)),
		isHTTP && first == "path" && len(path) > 1,
		isHTTP && field == "body" && NamesCredential(text),
		kind == "batch.load" && field == "text":
		return hidden
	case isHTTP && field == "path":
		return withoutQuery(text)
	case strings.EqualFold(text[:min(4, len(text))], "http"):
		return inLink(text)
	}
	return text
}

// inLink hides the login and the query of a link, as a signed source has them.
func inLink(text string) string {
	link, err := url.Parse(text)
	if err != nil || link.Host == "" {
		return text
	}
	if link.User != nil {
		link.User = nil
		text = strings.Replace(link.String(), "://", "://"+hidden+"@", 1)
	}
	return withoutQuery(text)
}

func withoutQuery(text string) string {
	if before, _, found := strings.Cut(text, "?"); found {
		return before + "?" + hidden
	}
	return text
}

// rewrite passes each string value of valid JSON through show, and changes nothing else.
func rewrite(text json.RawMessage, show func(path []step, text string) string) json.RawMessage {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var shown json.RawMessage
	var path []step
	copied := 0
	for decoder.PeekKind() != 0 {
		depth := decoder.StackDepth()
		within, members := decoder.StackIndex(depth)
		if len(path) < depth {
			path = append(path, step{secret: depth > 1 && path[depth-2].secret})
		}
		path = path[:depth]
		if isName := within == '{' && members%2 == 0; isName || decoder.PeekKind() != '"' {
			token, err := decoder.ReadToken()
			if err != nil {
				return nil
			}
			if token.Kind() == '"' {
				name := strings.ToLower(token.String())
				path[depth-1] = step{name, depth > 1 && path[depth-2].secret || NamesCredential(name)}
			}
			continue
		}
		quoted, err := decoder.ReadValue()
		if err != nil {
			return nil
		}
		value, _ := jsontext.AppendUnquote(nil, quoted) // It only reports the bytes that it replaced.
		if replaced := show(path, string(value)); replaced != string(value) {
			end := int(decoder.InputOffset())
			shown, copied = append(append(shown, text[copied:end-len(quoted)]...), strictjson.String(replaced)...), end
		}
	}
	return append(shown, text[copied:]...)
}
