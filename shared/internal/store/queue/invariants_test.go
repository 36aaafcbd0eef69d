package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
)

const section = 1e13

// dump is a namespace's keys, read without the scripts under test.
type dump struct {
	keys  []string
	texts map[string]string
	sets  map[string]map[string]float64
	lists map[string][]string
}

func (r *rig) dump() dump {
	node, err := r.redis.Primary(background)
	r.must(err)
	d := dump{texts: map[string]string{}, sets: map[string]map[string]float64{}, lists: map[string][]string{}}
	for _, key := range node.Keys(background, r.redis.Prefix+"*").Val() {
		name, kind := strings.TrimPrefix(key, r.redis.Prefix), node.Type(background, key).Val()
		d.keys = append(d.keys, name)
		switch kind {
		case "string":
			d.texts[name] = node.Get(background, key).Val()
		case "list":
			d.lists[name] = node.LRange(background, key, 0, -1).Val()
		case "zset":
			d.sets[name] = map[string]float64{}
			for _, entry := range node.ZRangeWithScores(background, key, 0, -1).Val() {
				d.sets[name][entry.Member.(string)] = entry.Score
			}
		}
		if !strings.HasPrefix(name, "usage:") && node.PTTL(background, key).Val() > 0 {
			r.t.Errorf("%s has a TTL, so it could be evicted", name)
		}
	}
	return d
}

func (d dump) has(set, member string) bool {
	_, found := d.sets[set][member]
	return found
}

// tickets counts the places where each ticket is.
func (d dump) tickets() map[string]int {
	all := slices.Concat(d.lists["ready"], d.lists["processing"])
	for ticket := range d.sets["leases"] {
		all = append(all, ticket)
	}
	counts := map[string]int{}
	for _, ticket := range all {
		counts[ticket]++
	}
	return counts
}

// checkInvariants finds any job that could be lost, stuck, run twice or never forgotten.
func (r *rig) checkInvariants() {
	r.t.Helper()
	d := r.dump()
	tickets, indexed, slots := d.tickets(), map[string]int{}, map[string]int{}
	needs := map[string]int{}
	for name, text := range d.texts {
		id, isJob := strings.CutPrefix(name, "job:")
		if !isJob {
			continue
		}
		lines := strings.SplitN(text, "\n", 3)
		field, policy := strings.Split(lines[0], "|"), strings.Split(lines[1], "|")
		stage, queue, tenant := field[0], policy[1], policy[2]
		number := slices.Index([]string{3: "held", "admitted", "running", "done", "failed", "cancelled"}, stage)
		switch stage {
		case "in_lane":
			number = int(integer(policy[3]))
		case "suspended":
			number = -1
		}
		var extra struct {
			optional
			HoldUntil            int64 `json:"hold_until"`
			Hold, Unfunded, Pool string
			HasText              bool `json:"has_text"`
			Aside                *int
			GroupSize            json.Number `json:"group_size"`
		}
		readLine(lines[2], &extra)
		ring, need := fmt.Sprintf("turns:%s:%d", queue, number), ""
		if stage == "in_lane" && (policy[4] == "remote" || extra.Aside != nil) {
			need = fmt.Sprintf("%s%s:%d:%s", policy[4], extra.GroupSize, *cmp.Or(extra.Aside, new(0)), policy[0])
			ring, number = ring+":"+need, 3
		}
		holds := func(ok bool, what string) {
			r.t.Helper()
			if !ok {
				r.t.Fatalf("job %s %s: %s", id, what, text)
			}
		}

		for _, index := range []string{"jobs:" + queue, "jobs:" + queue + ":" + tenant} {
			indexed[index]++
			holds(d.has(index, id) && d.sets[index][id] == float64(number)*section+float64(integer(field[1])), "is misplaced in "+index)
		}
		holds(d.has("timers", id) || states[stage].Final(), "is unfinished, and has no timer")
		holds(d.texts["request:"+id] != "" || policy[0] == "", "has no request")
		holds(d.texts["result:"+id] != "" || stage != "done", "has no result")
		holds(!slices.Contains(d.keys, "events:"+id) || stage == "running" || extra.HasText || d.has("unpacked", id), "has a stream that would never be packed")
		if parent := d.texts["job:"+extra.Parent]; extra.Parent != "" && !states[stage].Final() && !slices.Contains(d.keys, "chores") {
			holds(strings.HasPrefix(parent, "suspended|") || strings.Contains(parent, `"round"`), "has outlived its parent's wait")
		}
		if side := "side:" + queue + ":" + tenant + ":" + need; need != "" {
			indexed[side]++
			needs[queue+" "+need]++
			holds(d.has(side, id) && d.has("backoffs:"+queue, id), "is not in its side lane, or would not count as the oldest")
		}
		switch {
		case stage == "in_lane":
			holds(d.has(ring, tenant) || d.has("parked:"+queue, tenant) || d.has("over_quota", queue+" "+tenant), "is in a lane that never gets a turn")
		case stage == "suspended" && extra.Hold == "":
			holds(d.has("overflow", queue+" "+tenant) && d.has("overflow:"+queue+" "+tenant, id), "would never get room")
		case stage == "suspended" && extra.Hold == "provider_batch":
			carried := r.redis.Client.HExists(background, r.key("carried:"+extra.Part), fmt.Sprint(extra.Line)).Val()
			holds(d.has("pool:"+extra.Pool, id) != carried, "must be in either a pool or a part")
			holds(extra.HoldUntil == 0 && extra.FailIfLost || d.sets["timers"][id] <= float64(extra.HoldUntil), "would go live late")
		case stage == "suspended" && extra.HoldUntil == 0:
			holds(extra.Hold == "signal" || slices.Contains(d.keys, "waits:"+id), "is suspended for nothing")
		case (stage == "held" || stage == "suspended") && extra.HoldUntil > 0:
			holds(d.sets["timers"][id] <= float64(extra.HoldUntil), "would be woken late")
		case stage == "held" && extra.Unfunded != "":
			holds(d.has("unfunded", extra.Unfunded) && d.has("unfunded:line:"+extra.Unfunded, id) && d.has("unfunded:need:"+extra.Unfunded, id), "would never be funded")
		case stage == "held":
			_, inOrder := d.sets["order:"+extra.Order][id]
			holds(slices.Contains(d.keys, "waits:"+id) || inOrder && len(d.sets["order:"+extra.Order]) > 1, "is held by nothing")
		case stage == "admitted" || stage == "running":
			slots[queue]++
			holds(tickets[field[4]] == 1, "holds a slot, so its ticket must be in exactly one place")
		default:
			holds(d.has("timers", id) || d.sets["pins:"+id] != nil || extra.Batch != "" || extra.Loads, "would never expire")
		}
	}
	r.checkNoCycleOfWaits(d)
	r.checkReservations(d)
	for name, members := range d.sets {
		if (strings.HasPrefix(name, "jobs:") || strings.HasPrefix(name, "side:")) && len(members) != indexed[name] {
			r.t.Fatalf("%s has %d entries for %d records", name, len(members), indexed[name])
		}
	}
	for _, name := range d.keys {
		part, id, _ := strings.Cut(name, ":")
		if slices.Contains([]string{"request", "result", "replay", "progress", "steps", "waits"}, part) && d.texts["job:"+id] == "" {
			r.t.Fatalf("%s has outlived its job", name)
		}
	}
	counted := map[string]int{}
	for _, name := range kit.Must(r.queueNames(background)) {
		var queue struct{ Needs map[string]int }
		readLine(d.texts["queue:"+name], &queue)
		for need, count := range queue.Needs {
			counted[name+" "+need] = count
		}
	}
	r.equal(counted, needs)
	for queue, used := range slots {
		var limits struct {
			Concurrency int
			Overrides   struct{ Concurrency int }
		}
		r.must(json.Unmarshal([]byte(d.texts["queue:"+queue]), &limits))
		if used > max(limits.Concurrency, limits.Overrides.Concurrency) {
			r.t.Fatalf("%s has %d slots in use, over its concurrency", queue, used)
		}
	}
}

// checkReservations wants all that is reserved, of any tenant or payer, to be so for a call that has a slot, an open bill or a place in a part.
func (r *rig) checkReservations(d dump) {
	r.t.Helper()
	type reservation struct {
		Tenant string
		Payers []string
		Amount money.Amount `json:",string"`
	}
	want, got := map[string]money.Amount{}, map[string]money.Amount{}
	add := func(made reservation) {
		for _, id := range made.Payers {
			if d.texts["job:"+id]+d.texts["batch:"+id] != "" {
				want[id] += made.Amount
			}
		}
		want["daily "+made.Tenant] += made.Amount
		want["monthly "+made.Tenant] += made.Amount
	}
	for id, text := range r.redis.Client.HGetAll(background, r.key("reservations")).Val() {
		add(kit.Decode[reservation](r.t, []byte(text)))
		r.equal(strings.HasPrefix(d.texts["job:"+id], "admitted|") || strings.HasPrefix(d.texts["job:"+id], "running|"), true)
	}
	for _, text := range r.redis.Client.HGetAll(background, r.key("bills")).Val() {
		add(kit.Decode[struct{ Reservation reservation }](r.t, []byte(text)).Reservation)
	}
	for _, name := range d.keys {
		id, isCarried := strings.CutPrefix(name, "carried:")
		if !isCarried {
			continue
		}
		batch := BatchID(strings.Split(id, "_")[1])
		tenant := parsePart(r.redis.Client.HGet(background, r.key("parts:"+batch), id).Val()).Tenant
		for line, bill := range r.redis.Client.HGetAll(background, r.key(name)).Val() {
			add(reservation{tenant, []string{LineID(batch, int(integer(line))), batch}, money.Amount(integer(strings.Fields(bill)[0]))})
		}
	}
	for _, name := range d.keys {
		switch part := strings.Split(name, ":"); {
		case part[0] == "job":
			got[part[1]] = stored{state: d.texts[name]}.parse().Money.Reserved
		case part[0] == "batch":
			got[part[1]] = parseBatch(reply{"ok", d.texts[name]}).Money.Reserved
		case part[0] == "usage" && len(part) == 4:
			got[part[1]+" "+part[3]] += money.Amount(integer(r.redis.Client.HGet(background, r.key(name), "reserved").Val()))
		}
	}
	for _, amounts := range []map[string]money.Amount{want, got} {
		maps.DeleteFunc(amounts, func(_ string, amount money.Amount) bool { return amount == 0 })
	}
	r.equal(got, want)
}

// checkNoCycleOfWaits follows each held job to its parents, their lines, and the job before it under its order key.
func (r *rig) checkNoCycleOfWaits(d dump) {
	r.t.Helper()
	waitsFor := map[string][]string{}
	for _, name := range d.keys {
		switch sort, id, _ := strings.Cut(name, ":"); sort {
		case "waits":
			waitsFor[id] = append(waitsFor[id], r.redis.Client.SMembers(background, r.key(name)).Val()...)
		case "lines":
			waitsFor[id] = slices.Collect(maps.Keys(d.sets[name]))
		case "order":
			line := r.redis.Client.ZRange(background, r.key(name), 0, -1).Val()
			for i := 1; i < len(line); i++ {
				waitsFor[line[i]] = append(waitsFor[line[i]], line[i-1])
			}
		}
	}
	cleared := map[string]bool{}
	var follow func(path []string)
	follow = func(path []string) {
		id := path[len(path)-1]
		if slices.Index(path, id) < len(path)-1 {
			r.t.Fatalf("these wait for each other: %v", path)
		}
		for i := 0; i < len(waitsFor[id]) && !cleared[id]; i++ {
			follow(append(path, waitsFor[id][i]))
		}
		cleared[id] = true
	}
	for id := range waitsFor {
		follow([]string{id})
	}
}

var lastingKey = regexp.MustCompile(`^(meta|queues|quotas|roll|roll_due|prices|(queue|stats|samples|usage|plan):.*)$`)

// rigBlobs is a folder that notes its deletions, and can fail.
type rigBlobs struct {
	blob.Store
	mu      sync.Mutex
	deleted []string
	// live are the keys that have been put and not deleted.
	live []string
	down bool
}

var errBlobsDown = errors.New("the blob store is down")

func (b *rigBlobs) DeleteFolder(ctx context.Context, folder string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deleted = append(b.deleted, folder)
	b.live = slices.DeleteFunc(b.live, func(key string) bool { return strings.HasPrefix(key, folder) })
	return b.Store.DeleteFolder(ctx, folder)
}

func (b *rigBlobs) Put(ctx context.Context, key, contentType string, content io.ReadSeeker) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.down {
		return errBlobsDown
	}
	b.live = append(b.live, key)
	return b.Store.Put(ctx, key, contentType, content)
}

func (b *rigBlobs) Open(ctx context.Context, key string) (io.ReadCloser, blob.Info, error) {
	if b.down {
		return nil, blob.Info{}, errBlobsDown
	}
	return b.Store.Open(ctx, key)
}

// emptyTrash gives the blob folders that were due for deletion.
func (r *rig) emptyTrash() []string {
	r.blobs.deleted = nil
	r.must(r.EmptyTrash(background))
	return slices.Sorted(slices.Values(r.blobs.deleted))
}

// checkMemoryReturns lets every job run and expire, and wants no key of theirs left.
func (r *rig) checkMemoryReturns() {
	r.t.Helper()
	for range 4 {
		r.drain()
		r.pass(15 * 24 * time.Hour)
	}
	r.emptyTrash()
	r.equal(slices.DeleteFunc(r.dump().keys, lastingKey.MatchString), []string{})
	r.equal(len(r.blobs.live), 0)
}
