package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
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

// tickets counts where each attempt's ticket is, by job id and token.
func (d dump) tickets() map[string]int {
	all := slices.Concat(d.lists["ready"], d.lists["processing"])
	for ticket := range d.sets["leases"] {
		all = append(all, ticket)
	}
	counts := map[string]int{}
	for _, ticket := range all {
		counts[strings.Join(strings.Split(ticket, "|")[:2], "|")]++
	}
	return counts
}

// checkInvariants finds any job that could be lost, stuck, run twice or never forgotten.
func (r *rig) checkInvariants() {
	r.t.Helper()
	d := r.dump()
	tickets, indexed, slots := d.tickets(), map[string]int{}, map[string]int{}
	for name, text := range d.texts {
		id, isJob := strings.CutPrefix(name, "job:")
		if !isJob {
			continue
		}
		header, _, _ := strings.Cut(text, "\n")
		field := strings.SplitN(header, "|", 19)
		stage, token, queue, tenant := int(integer(field[1])), field[5], field[10], field[11]
		var extra struct {
			extras
			HoldUntil int64 `json:"hold_until"`
		}
		readLine(field[18], &extra)
		holds := func(ok bool, what string) {
			r.t.Helper()
			if !ok {
				r.t.Fatalf("job %s %s: %s", id, what, header)
			}
		}

		for _, index := range []string{"jobs:" + queue, "jobs:" + queue + ":" + tenant} {
			indexed[index]++
			holds(d.has(index, id) && d.sets[index][id] == float64(stage)*section+float64(integer(field[2])), "is misplaced in "+index)
		}
		holds(d.has("timers", id) == (stage < stageDone), "must have a timer exactly while it is unfinished")
		switch {
		case stage <= stageLow:
			holds(d.has(fmt.Sprintf("turns:%s:%d", queue, stage), tenant) || d.has("parked:"+queue, tenant), "is in a lane that never gets a turn")
		case stage == stageHeld && extra.HoldUntil > 0:
			holds(d.sets["timers"][id] <= float64(extra.HoldUntil), "would be woken late")
		case stage == stageHeld:
			_, inOrder := d.sets["order:"+extra.Order][id]
			holds(slices.Contains(d.keys, "waits:"+id) || inOrder && len(d.sets["order:"+extra.Order]) > 1, "is held by nothing")
		case stage <= stageRunning:
			slots[queue]++
			holds(tickets[id+"|"+token] == 1, "holds a slot, so its ticket must be in exactly one place")
		default:
			holds(d.has("expiries", id) || d.sets["pins:"+id] != nil || extra.Batch != "" || extra.Loads, "would never expire")
		}
	}
	for name, members := range d.sets {
		if strings.HasPrefix(name, "jobs:") && len(members) != indexed[name] {
			r.t.Fatalf("%s has %d entries for %d records", name, len(members), indexed[name])
		}
	}
	for queue, used := range slots {
		var limits struct {
			Concurrency int
			Override    int `json:"override_concurrency"`
		}
		r.must(json.Unmarshal([]byte(d.texts["queue:"+queue]), &limits))
		if used > max(limits.Concurrency, limits.Override) {
			r.t.Fatalf("%s has %d slots in use, over its concurrency", queue, used)
		}
	}
}

var lastingKey = regexp.MustCompile(`^(meta|queues|(queue|stats|samples|usage):.*)$`)

type deletedFolders struct{ names chan string }

func (d deletedFolders) DeleteFolder(_ context.Context, folder string) error {
	d.names <- folder
	return nil
}

// emptyTrash gives the blob folders that were due for deletion.
func (r *rig) emptyTrash() (folders []string) {
	deleted := deletedFolders{make(chan string, 10000)}
	r.must(r.EmptyTrash(background, deleted))
	close(deleted.names)
	for folder := range deleted.names {
		folders = append(folders, folder)
	}
	slices.Sort(folders)
	return folders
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
}
