package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

const pageSize = 100

var (
	ofTenant     = option{"tenant", aText, "only this tenant's"}
	countColumns = "QUEUED=counts.queued RUNNING=counts.running DONE=counts.done FAILED=counts.failed"
)

// listing is a route of the API that gives a list under its own name, as /v1/jobs gives jobs.
type listing struct {
	name string
	// columns are apart by spaces. Each is a path or HEADING=path, and a|b is the first of those that has a value.
	columns string
	paged   bool
	// limit is the default of --limit, where 0 is all.
	limit int
}

func (l listing) action(use, short string, filters ...option) action {
	if l.paged {
		filters = slices.Concat(filters, []option{
			{"limit", aNumber, fmt.Sprintf("the most to list, or 0 for all (default %d)", l.limit)},
			{"cursor", aText, "go on from this next_cursor of --json"},
		})
	}
	return action{use: use, short: short, options: filters, run: l.print}
}

// read gives the items of every page up to the limit, and the last page's other fields.
func (l listing) read(c *call) (items []json.RawMessage, page map[string]json.RawMessage, err error) {
	limit, given := take[float64](c, "limit")
	if !given {
		limit = float64(l.limit)
	} else if limit < 0 || limit != math.Trunc(limit) {
		return nil, nil, errors.New("--limit must be a whole number, or 0 for all")
	}
	for items, limit = []json.RawMessage{}, cmp.Or(limit, math.Inf(1)); ; {
		if l.paged {
			c.given["limit"] = min(limit-float64(len(items)), pageSize)
		}
		reply, err := c.get(v1(l.name) + c.query())
		if err != nil {
			return nil, nil, err
		}
		var page map[string]json.RawMessage
		var more []json.RawMessage
		if json.Unmarshal(reply, &page) != nil || json.Unmarshal(page[l.name], &more) != nil {
			return nil, nil, fmt.Errorf("the answer has no list of %s: check that SLUICE_URL is the API's own address", l.name)
		}
		var cursor string
		_ = json.Unmarshal(page["next_cursor"], &cursor) // The last page has none.
		if items = append(items, more...); cursor == "" || float64(len(items)) >= limit {
			return items, page, nil
		}
		c.given["cursor"] = cursor
	}
}

func (l listing) print(c *call) error {
	items, page, err := l.read(c)
	if err != nil {
		return err
	}
	if c.json {
		page[l.name], _ = json.Marshal(items) // It has been parsed before.
		whole, _ := json.Marshal(page)
		return printJSON(whole)
	}
	if page["next_cursor"] != nil {
		defer note("There may be more: raise --limit, or give 0 for all.")
	} else if len(items) == 0 {
		note("None found.")
		return nil
	}
	rows := make([][]string, 1+len(items))
	var paths [][]string
	for column := range strings.FieldsSeq(l.columns) {
		heading, path, _ := strings.Cut(column, "=")
		rows[0], paths = append(rows[0], strings.ToUpper(heading)), append(paths, strings.Split(cmp.Or(path, heading), "|"))
	}
	for i, item := range items {
		values := valuesOf(item)
		for _, choices := range paths {
			cell := ""
			for _, path := range choices {
				cell = cmp.Or(cell, values[path])
			}
			rows[i+1] = append(rows[i+1], cmp.Or(cell, "-"))
		}
	}
	return printTable(rows, longestCell)
}
