package refs

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// node is a reference, or an array or object that has one within it. One pass
// over the input finds them all, so that the cost follows its size and not its depth.
type node struct {
	span
	parent *node
	// name, in quotes, or else index says where it is in its parent.
	name  []byte
	index int

	isResult, isJoin bool
	// parts is a join's array, if it has one.
	parts *node
	// inner are the nodes within it. In a join's array they are all the items.
	inner []item
}

type span struct{ start, end int }

type item struct {
	span
	node *node
}

func newDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// treeOf gives nil for valid JSON that has no reference.
func treeOf(input json.RawMessage) *node {
	if !bytes.Contains(input, []byte(`"$result"`)) && !bytes.Contains(input, []byte(`"$join"`)) {
		return nil
	}
	return readItem(newDecoder(input), input, false).node
}

func readItem(decoder *jsontext.Decoder, input []byte, allItems bool) item {
	kind := decoder.PeekKind()
	if kind != '{' && kind != '[' {
		value, _ := decoder.ReadValue()
		end := int(decoder.InputOffset())
		return item{span: span{end - len(value), end}}
	}
	_, _ = decoder.ReadToken()
	n := node{span: span{start: int(decoder.InputOffset()) - 1}}
	allItems = allItems && kind == '['
	for index := 0; decoder.PeekKind() != '}' && decoder.PeekKind() != ']' && decoder.PeekKind() != 0; index++ {
		var name []byte
		if kind == '{' {
			at := readItem(decoder, input, false)
			name = input[at.start:at.end]
		}
		joins := string(name) == `"$join"`
		inner := readItem(decoder, input, joins)
		n.isResult, n.isJoin = n.isResult || string(name) == `"$result"`, n.isJoin || joins
		if joins && input[inner.start] == '[' {
			n.parts = inner.node
		}
		if inner.node != nil {
			inner.node.name, inner.node.index = name, index
		}
		if inner.node != nil || allItems {
			n.inner = append(n.inner, inner)
		}
	}
	_, _ = decoder.ReadToken()
	if n.end = int(decoder.InputOffset()); !allItems && !n.isResult && !n.isJoin && len(n.inner) == 0 {
		return item{span: n.span}
	}
	kept := new(n)
	for _, inner := range kept.inner {
		if inner.node != nil {
			inner.node.parent = kept
		}
	}
	return item{n.span, kept}
}

func unquoted(quoted []byte) string {
	text, _ := jsontext.AppendUnquote(nil, quoted) // It only reports the bytes that it replaced.
	return string(text)
}

// field gives the node's path, as in "messages[0].content". Whatever is within a join has the join's.
func (n *node) field() string {
	var steps []string
	for ; n.parent != nil; n = n.parent {
		switch {
		case n.parent.isJoin:
			steps = nil
		case n.name != nil:
			steps = append(steps, "."+unquoted(n.name))
		default:
			steps = append(steps, "["+strconv.Itoa(n.index)+"]")
		}
	}
	slices.Reverse(steps)
	return strings.TrimPrefix(strings.Join(steps, ""), ".")
}

// touches takes a path of names, each followed by a dot.
func (n *node) touches(path string) bool {
	if n.isResult || n.isJoin || path == "" {
		return true
	}
	return slices.ContainsFunc(n.inner, func(inner item) bool {
		if inner.node.name == nil {
			return inner.node.touches(path)
		}
		rest, within := strings.CutPrefix(path, unquoted(inner.node.name)+".")
		return within && inner.node.touches(rest)
	})
}
