package queue

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// Filter selects jobs. An empty field selects all.
type Filter struct {
	Queue, Tenant string
	State         job.State
	// Code selects failed jobs by their error's code.
	Code string
	// Kind has no index of its own.
	Kind string
	// Batch selects its lines, whose age then goes by input order.
	Batch string
	// Key selects the job that has this Dedupe.Key. Only List takes it.
	Key string
	// Among, unless nil, selects these ids, whose age then goes by this order. Only List takes it.
	Among []string
}

func (f Filter) selects(record *Record) bool {
	return record != nil && (f.State == "" || record.State == f.State) && (f.Kind == "" || record.Kind == f.Kind) &&
		(f.Tenant == store.AnyTenant || record.Tenant == f.Tenant) && (f.Queue == "" || record.Queue == f.Queue) &&
		(f.Batch == "" || record.Batch == f.Batch) && (f.Code == "" || record.State == job.Failed && record.Error != nil && record.Error.Code == f.Code)
}

// Cursor is a position in a list of jobs. Zero is its start, and as a next cursor its end.
type Cursor int64

// searchLasts bounds the search for a page's jobs among those that no index tells apart.
const searchLasts = 5 * time.Second

// List gives up to size jobs, at most MaxPerCall, newest first. A page whose filter has
// no index of its own is short without being the last if its search ran out of time.
func (s *Store) List(ctx context.Context, filter Filter, cursor Cursor, size int) ([]Record, Cursor, error) {
	if filter.Key != "" {
		record, err := s.Lookup(ctx, filter.Tenant, filter.Key)
		if err != nil || !filter.selects(&record) || cursor > 0 && record.position(filter.Batch != "") >= int64(cursor) {
			return nil, 0, unlessNotFound(err)
		}
		return []Record{record}, 0, nil
	}
	if filter.Among != nil {
		return s.listByID(ctx, filter, cursor, size)
	}
	indexes, err := s.indexesOf(ctx, filter)
	if err != nil {
		return nil, 0, err
	}
	listed, next, err := s.listAmong(ctx, filter, indexes, cursor, size)
	for began := time.Now(); err == nil && next != 0 && len(listed) < size && time.Since(began) < searchLasts; {
		var more []Record
		more, next, err = s.listAmong(ctx, filter, indexes, next, MaxPerCall)
		if listed = append(listed, more...); len(listed) > size {
			listed, next = listed[:size], Cursor(listed[size-1].position(filter.Batch != ""))
		}
	}
	return listed, next, err
}

// listByID is List for Filter.Among. Its cursor is how many of those ids are left.
func (s *Store) listByID(ctx context.Context, filter Filter, cursor Cursor, size int) (listed []Record, next Cursor, err error) {
	left := len(filter.Among)
	if cursor > 0 {
		left = min(left, int(cursor))
	}
	for ; left > 0; left -= MaxPerCall {
		first := max(0, left-MaxPerCall)
		records, err := s.GetMany(ctx, filter.Tenant, filter.Among[first:left])
		if err != nil {
			return nil, 0, err
		}
		for i, record := range slices.Backward(records) {
			if !filter.selects(record) {
				continue
			}
			if len(listed) == size {
				return listed, Cursor(first + i + 1), nil
			}
			listed = append(listed, *record)
		}
	}
	return listed, 0, nil
}

func (r Record) position(byLine bool) int64 {
	if byLine {
		return r.line
	}
	return r.seq
}

// listAmong gives those of the indexes' next size jobs that filter selects.
func (s *Store) listAmong(ctx context.Context, filter Filter, indexes []any, cursor Cursor, size int) ([]Record, Cursor, error) {
	below := int64(cursor)
	if cursor <= 0 {
		below = math.MaxInt64
	}
	found, err := s.page(ctx, span{newest: true, below: below, size: size + 1, byLine: filter.Batch != ""}, indexes)
	if err != nil {
		return nil, 0, err
	}
	var next Cursor
	if len(found.entries) > size {
		found.entries, next = found.entries[:size], Cursor(found.entries[size-1].position)
	}
	listed, err := s.selected(ctx, filter, found.entries)
	return listed, next, err
}

// Failed yields the failed jobs that filter selects, oldest first, a page at a
// time. It leaves out those that are retried and fail again meanwhile.
func (s *Store) Failed(ctx context.Context, filter Filter) iter.Seq2[[]Record, error] {
	return func(yield func([]Record, error) bool) {
		filter.State = job.Failed
		indexes, err := s.indexesOf(ctx, filter)
		for rest := (span{below: math.MaxInt64, size: MaxPerCall, byLine: filter.Batch != ""}); err == nil; {
			var found page
			if found, err = s.page(ctx, rest, indexes); err != nil || len(found.entries) == 0 {
				break
			}
			rest.above, rest.below = found.entries[len(found.entries)-1].position, min(rest.below, found.lastSeq+1)
			var records []Record
			if records, err = s.selected(ctx, filter, found.entries); err == nil && !yield(records, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func (s *Store) selected(ctx context.Context, filter Filter, entries []entry) (kept []Record, err error) {
	var ids []string
	for _, e := range entries {
		if e.archived == nil {
			ids = append(ids, e.id)
		}
	}
	records, err := s.GetMany(ctx, filter.Tenant, ids)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		record := e.archived
		if record == nil {
			record, records = records[0], records[1:]
		}
		if filter.selects(record) {
			kept = append(kept, *record)
		}
	}
	return kept, nil
}

// sections gives the first and the last section of lua/lib/index.lua for a state, or for any.
var sections = map[job.State][2]int{
	"": {-1, 8}, job.Queued: {-1, 4}, job.Running: {5, 5}, job.Done: {6, 6}, job.Failed: {7, 7}, job.Cancelled: {8, 8},
}

// indexesOf gives the indexes and sections to read, as lua/page.lua takes them.
func (s *Store) indexesOf(ctx context.Context, filter Filter) ([]any, error) {
	bounds, known := sections[filter.State]
	if filter.State == "" && filter.Code != "" {
		bounds = sections[job.Failed]
	}
	if !known {
		return nil, errors.New("unknown state " + string(filter.State))
	}
	first, last := bounds[0], bounds[1]
	if filter.Batch != "" {
		return []any{"lines:" + filter.Batch, first, last}, nil
	}
	queues := []string{filter.Queue}
	if filter.Queue == "" {
		var err error
		if queues, err = s.queueNames(ctx); err != nil {
			return nil, err
		}
	}
	var indexes []any
	for _, queue := range queues {
		index := "jobs:" + store.Escape(queue)
		if filter.Code != "" {
			index = "cause:" + store.Escape(queue) + ":" + filter.Code
		} else if filter.Tenant != store.AnyTenant {
			index += ":" + store.Escape(filter.Tenant)
		}
		indexes = append(indexes, index, first, last)
	}
	return indexes, nil
}

// span asks for the first jobs between two positions, which are themselves left out.
type span struct {
	above, below   int64
	size           int
	newest, byLine bool
}

func (sp span) compare(a, b int64) int {
	if sp.newest {
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a, b)
}

type entry struct {
	id       string
	position int64
	// archived is nil for a job in Redis.
	archived *Record
}

type page struct {
	entries []entry
	lastSeq int64
	// bundles are the ids of those that may have jobs of the page.
	bundles []string
}

func (s *Store) page(ctx context.Context, sp span, indexes []any) (page, error) {
	order := "oldest"
	if sp.newest {
		order = "newest"
	}
	return readingBundles(func(reader *bundleReader) (page, error) {
		answer, err := s.run(ctx, pageScript, append([]any{order, sp.above, sp.below, sp.size}, indexes...)...)
		found, jobs := page{lastSeq: int64(answer.number(0))}, answer.list(1)
		for i := range jobs {
			found.entries = append(found.entries, entry{id: jobs.list(i).text(0), position: int64(jobs.list(i).number(1))})
		}
		for bundles := range slices.Chunk(answer.list(2), parallelBundles) {
			var folders []string
			for i := range bundles {
				bundle := bundles.list(i)
				found.bundles = append(found.bundles, bundle.text(0))
				if len(found.entries) < sp.size || sp.compare(int64(bundle.number(2)), found.entries[sp.size-1].position) < 0 {
					folders = append(folders, bundle.text(1))
				}
			}
			if err := reader.each(ctx, s, folders, func(j stored) { found.add(sp, j) }); err != nil {
				return page{}, err
			}
		}
		return found, err
	})
}

// add puts an archived job in its place, if that is on the page.
func (p *page) add(sp span, j stored) {
	position := stored{state: j.state}.parse().position(sp.byLine)
	at, _ := slices.BinarySearchFunc(p.entries, position, func(e entry, position int64) int { return sp.compare(e.position, position) })
	if position > sp.above && position < sp.below && at < sp.size {
		p.entries = slices.Insert(p.entries, at, entry{j.id, position, new(j.show())})
		p.entries = p.entries[:min(len(p.entries), sp.size)]
	}
}
