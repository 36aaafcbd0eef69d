// Package refs puts parents' results into a job's input. A reference is a JSON
// object, never a piece of a string, so no text in a prompt can be one:
//
//	{"$result": "PARENT", "path": "/output/choices/0/message/content"}
//	{"$join": ["Merge these:", {"$result": …}], "with": "\n\n"}
package refs

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

// MaxBytes is the most that references may add to one input.
const MaxBytes = 16 << 20

// Reference asks for a parent's result, or a part of it.
type Reference struct {
	Parent string `json:"$result"`
	// Path is a JSON Pointer (RFC 6901).
	Path string `json:"path"`
	// SkipFailed leaves out those of a batch's lines that are not done.
	SkipFailed bool `json:"skip_failed"`
}

// Lookup gives a reference's value. A *job.FieldError is given the reference's field.
type Lookup func(ref Reference) (json.RawMessage, error)

// Resolve replaces every reference in input, which is valid JSON, and changes nothing else.
// A malformed reference is a *job.FieldError.
func Resolve(input json.RawMessage, lookup Lookup) (json.RawMessage, error) {
	tree := treeOf(input)
	if tree == nil {
		return input, nil
	}
	return (&resolver{input: input, lookup: lookup}).fill(make([]byte, 0, len(input)), tree)
}

var arrayIndex = regexp.MustCompile(`\[\d+\]`)

// Touches reports whether a field of input is a reference, holds one or is within one. The root is only
// if it is one. Arrays' items count as one, since encoding/json leaves their indexes out of its paths.
func Touches(input json.RawMessage, field string) bool {
	tree := treeOf(input)
	if tree == nil || field == "" {
		return tree != nil && (tree.isResult || tree.isJoin)
	}
	return tree.touches(strings.TrimPrefix(arrayIndex.ReplaceAllString(field, "")+".", "."))
}

type resolver struct {
	input  []byte
	lookup Lookup
	added  int
	// joins is how many are being written, and rewritten the bytes of those that were written inside another's part.
	joins, rewritten int
}

// fill appends a node's text, with its references replaced.
func (r *resolver) fill(text []byte, n *node) (_ []byte, err error) {
	if n.isResult || n.isJoin {
		resolve := r.join
		if n.isResult {
			resolve = r.result
		}
		value, err := resolve(n)
		return append(text, value...), err
	}
	copied := n.start
	for _, inner := range n.inner {
		if text, err = r.fill(append(text, r.input[copied:inner.start]...), inner.node); err != nil {
			return nil, err
		}
		copied = inner.end
	}
	return append(text, r.input[copied:n.end]...), nil
}

func (r *resolver) result(n *node) (json.RawMessage, error) {
	var ref Reference
	if fault := strictjson.Decode(r.input[n.start:n.end], &ref); fault != nil {
		return nil, job.Invalid(n.field(), "is a reference whose %q %s", fault.Field, fault.Message)
	}
	if ref.Parent == "" {
		return nil, job.Invalid(n.field(), `is a reference whose "$result" must name a parent`)
	}
	if ref.Path != "" && ref.Path[0] != '/' {
		return nil, job.Invalid(n.field(), `is a reference whose "path" must start with a slash, as in "/output/choices/0"`)
	}
	value, err := r.lookup(ref)
	if fault, ok := errors.AsType[*job.FieldError](err); ok {
		return nil, job.Invalid(n.field(), "%s", fault.Message)
	}
	if r.added += len(value); err == nil && r.added > MaxBytes {
		return nil, tooLarge(n)
	}
	return value, err
}

// ErrTooLarge is for a Lookup that knows beforehand.
var ErrTooLarge = job.Invalid("", "takes the references past %d MiB", MaxBytes>>20)

func tooLarge(n *node) error { return job.Invalid(n.field(), "%v", ErrTooLarge) }

// join makes one string. A part that is an array gives its items, and any other
// value that is not a string gives its JSON.
func (r *resolver) join(n *node) (json.RawMessage, error) {
	var text strings.Builder
	addedBefore := r.added
	r.joins++
	if err := r.writeJoin(&text, n); err != nil {
		return nil, err
	}
	// Counted afresh from the whole: each level of nested joins can double the escapes.
	joined := strictjson.String(text.String())
	if r.joins--; r.joins > 0 {
		r.rewritten += len(joined)
	}
	if r.added = addedBefore + max(0, len(joined)-(n.end-n.start)); max(r.added, r.rewritten) > MaxBytes {
		return nil, tooLarge(n)
	}
	return joined, nil
}

func (r *resolver) writeJoin(text *strings.Builder, n *node) error {
	with, err := r.separatorOf(n)
	if err != nil || n.parts == nil {
		return err
	}
	separator := ""
	write := func(piece string) error {
		text.WriteString(separator)
		text.WriteString(piece)
		if separator = with; text.Len() > len(r.input)+MaxBytes {
			return tooLarge(n)
		}
		return nil
	}
	for _, part := range n.parts.inner {
		if part.node != nil && part.node.isJoin && !part.node.isResult {
			err = cmp.Or(write(""), r.writeJoin(text, part.node))
		} else {
			err = r.writePart(write, part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) writePart(write func(string) error, part item) (err error) {
	value := r.input[part.start:part.end]
	if part.node != nil {
		if value, err = r.fill(nil, part.node); err != nil {
			return err
		}
	}
	items := []json.RawMessage{value}
	if value[0] == '[' {
		items = nil
		_ = json.Unmarshal(value, &items) // It is a valid array.
	}
	for i := 0; i < len(items) && err == nil; i++ {
		if items[i][0] == '"' {
			err = write(unquoted(items[i]))
		} else {
			err = write(string(items[i]))
		}
	}
	return err
}

// separatorOf checks a join without reading its parts again.
func (r *resolver) separatorOf(n *node) (string, error) {
	text := r.input[n.start:n.end]
	if n.parts != nil {
		text = slices.Concat(r.input[n.start:n.parts.start+1], r.input[n.parts.end-1:n.end])
	}
	var join struct {
		Parts []json.RawMessage `json:"$join"`
		With  string            `json:"with"`
	}
	if fault := strictjson.Decode(text, &join); fault != nil {
		return "", job.Invalid(n.field(), "is a join whose %q %s", fault.Field, fault.Message)
	}
	return join.With, nil
}
