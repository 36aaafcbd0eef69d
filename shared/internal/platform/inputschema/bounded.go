package inputschema

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxDepth  = 100
	maxValues = 100_000
)

// checkBounded refuses a schema that, with its references written out, would be endless or huge.
// The library follows them without a limit: a cycle can end the process, and an input could choose how long its check takes.
func checkBounded(root any) error {
	values := 0
	var walk func(node any, depth int) error
	walk = func(node any, depth int) error {
		if values++; depth > maxDepth || values > maxValues {
			return job.Invalid("", "refers back to itself, or has more than %d levels or %d values with its references written out", maxDepth, maxValues)
		}
		inner, _ := node.([]any)
		object, _ := node.(map[string]any)
		for name, member := range object {
			text, isText := member.(string)
			switch {
			case isText && name == "$ref":
				if member = follow(root, text); member == nil {
					return job.Invalid("", "has the $ref %.80q: only a path within the schema will do, such as #/$defs/Item", text)
				}
			case isText && (name == "$dynamicRef" || name == "$id" && depth > 0):
				return job.Invalid("", "has a %s, which is not supported there", name)
			}
			inner = append(inner, member)
		}
		for _, item := range inner {
			if err := walk(item, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(root, 0)
}

// follow gives what a reference within the schema names, or nil.
func follow(node any, ref string) any {
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	for _, step := range steps[1:] {
		items, _ := node.([]any)
		object, _ := node.(map[string]any)
		node = object[unescapePointer.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			node = items[i]
		}
	}
	return node
}
