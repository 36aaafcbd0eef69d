// Package refs puts parents' results into a job's input. A reference is a JSON
// object, never a piece of a string, so no text in a prompt can be one:
//
//	{"$result": "PARENT", "path": "/output/choices/0/message/content"}
//	{"$join": ["Merge these:", {"$result": …}], "with": "\n\n"}
package refs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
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
}

// Lookup gives a reference's value. field is where the reference stands in the input.
type Lookup func(field string, ref Reference) (json.RawMessage, error)

// Resolve replaces every reference in input, which is valid JSON, and changes nothing else.
// A malformed reference is a *job.FieldError.
func Resolve(input json.RawMessage, lookup Lookup) (json.RawMessage, error) {
	return (&resolver{lookup: lookup}).resolve("", input)
}

type resolver struct {
	lookup Lookup
	added  int
}

func (r *resolver) resolve(field string, value json.RawMessage) (json.RawMessage, error) {
	if !bytes.Contains(value, []byte(`"$result"`)) && !bytes.Contains(value, []byte(`"$join"`)) {
		return value, nil
	}
	var err error
	if items, ok := itemsOf(value); ok {
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = r.resolve(fmt.Sprintf("%s[%d]", field, i), items[i])
		}
		if err != nil {
			return nil, err
		}
		return strictjson.Encode(items)
	}
	members, ok := strictjson.Members(value)
	has := func(name string) bool {
		return slices.ContainsFunc(members, func(member strictjson.Member) bool { return member.Name == name })
	}
	switch {
	case !ok:
		return value, nil
	case has("$result"):
		return r.result(field, value)
	case has("$join"):
		return r.join(field, value)
	}
	for i := 0; i < len(members) && err == nil; i++ {
		members[i].Value, err = r.resolve(strings.TrimPrefix(field+"."+members[i].Name, "."), members[i].Value)
	}
	return strictjson.Object(members), err
}

func (r *resolver) result(field string, object json.RawMessage) (json.RawMessage, error) {
	var ref Reference
	if fault := strictjson.Decode(object, &ref); fault != nil {
		return nil, job.Invalid(field, "is a reference whose %q %s", fault.Field, fault.Message)
	}
	if ref.Parent == "" {
		return nil, job.Invalid(field, `is a reference whose "$result" must name a parent`)
	}
	if ref.Path != "" && ref.Path[0] != '/' {
		return nil, job.Invalid(field, `is a reference whose "path" must start with a slash, as in "/output/choices/0"`)
	}
	value, err := r.lookup(field, ref)
	if err != nil {
		return nil, err
	}
	return value, r.grow(field, len(value))
}

func (r *resolver) grow(field string, bytes int) error {
	if r.added += bytes; r.added > MaxBytes {
		return job.Invalid(field, "takes the references past %d MiB", MaxBytes>>20)
	}
	return nil
}

// join makes one string. A part that is an array gives its items, and any other
// value that is not a string gives its JSON.
func (r *resolver) join(field string, object json.RawMessage) (json.RawMessage, error) {
	var join struct {
		Parts []json.RawMessage `json:"$join"`
		With  string            `json:"with"`
	}
	if fault := strictjson.Decode(object, &join); fault != nil {
		return nil, job.Invalid(field, "is a join whose %q %s", fault.Field, fault.Message)
	}
	var texts []string
	addedBefore := r.added
	for _, part := range join.Parts {
		value, err := r.resolve(field, part)
		if err != nil {
			return nil, err
		}
		items, ok := itemsOf(value)
		if !ok {
			items = []json.RawMessage{value}
		}
		for _, item := range items {
			text := string(item)
			if item[0] == '"' {
				_ = json.Unmarshal(item, &text) // It is a valid JSON string.
			}
			texts = append(texts, text)
		}
	}
	if err := r.grow(field, len(texts)*len(join.With)); err != nil {
		return nil, err
	}
	// Counted afresh from the whole: each level of nested joins can double the escapes.
	joined := strictjson.String(strings.Join(texts, join.With))
	r.added = addedBefore
	return joined, r.grow(field, max(0, len(joined)-len(object)))
}

func itemsOf(value json.RawMessage) (items []json.RawMessage, ok bool) {
	ok = bytes.HasPrefix(value, []byte("[")) && json.Unmarshal(value, &items) == nil
	return items, ok
}

// Pick gives the part of value that a JSON Pointer names.
func Pick(value json.RawMessage, pointer string) (json.RawMessage, bool) {
	for _, step := range strings.Split(pointer, "/")[1:] {
		step = strings.NewReplacer("~1", "/", "~0", "~").Replace(step)
		var members map[string]json.RawMessage
		if items, ok := itemsOf(value); ok {
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index >= len(items) || step != strconv.Itoa(index) {
				return nil, false
			}
			value = items[index]
		} else if json.Unmarshal(value, &members) == nil && members[step] != nil {
			value = members[step]
		} else {
			return nil, false
		}
	}
	return value, true
}
