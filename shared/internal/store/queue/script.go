package queue

import (
	"context"
	"embed"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/script"
)

//go:embed lua
var luaFiles embed.FS

var scripts = map[string]*script.Script{}

func load(name string) *script.Script {
	scripts[name] = script.New(luaFiles, "lua/"+name+".lua")
	return scripts[name]
}

// A full Redis refuses a script that makes new work. Those that drain it have the flag
// allow-oom. None is flagged read-only, so that each fails on a demoted primary.
var (
	actScript          = load("act")
	archiveScript      = load("archive")
	attendScript       = load("attend")
	batchScript        = load("batch")
	blobStoreScript    = load("blob_store")
	carryScript        = load("carry")
	claimScript        = load("claim")
	collectScript      = load("collect")
	configureScript    = load("configure")
	correctScript      = load("correct")
	estimateScript     = load("estimate")
	fileCreateScript   = load("file_create")
	fileDeleteScript   = load("file_delete")
	finishScript       = load("finish")
	followScript       = load("follow")
	getScript          = load("get")
	giveBackScript     = load("give_back")
	healthScript       = load("health")
	heartbeatScript    = load("heartbeat")
	joinScript         = load("join")
	kindScript         = load("kind")
	rollScript         = load("roll_call")
	kindsScript        = load("kinds")
	leaveScript        = load("leave")
	lookupScript       = load("lookup")
	maxCostScript      = load("max_cost")
	overrideScript     = load("override")
	pageScript         = load("page")
	planScript         = load("plan")
	renewScript        = load("renew")
	replaceInputScript = load("replace_input")
	replayScript       = load("replay")
	reportScript       = load("report")
	reportedScript     = load("reported")
	reserveScript      = load("reserve")
	restoreScript      = load("restore")
	saveScript         = load("save")
	scheduleScript     = load("schedule")
	signalScript       = load("signal")
	standScript        = load("stand")
	startScript        = load("start")
	statusScript       = load("status")
	stepScript         = load("step")
	submitScript       = load("submit")
	sweepScript        = load("sweep")
	takeScript         = load("take")
	takeDueScript      = load("take_due")
	waiterScript       = load("waiter")
)

func (s *Store) run(ctx context.Context, lua *script.Script, args ...any) (reply, error) {
	return s.whenConfigured(ctx, func(ctx context.Context) (reply, error) { return s.eval(ctx, lua, args) })
}

// whenConfigured calls a script, having first added the queues if this process or
// this Redis has not seen that done.
func (s *Store) whenConfigured(ctx context.Context, call func(context.Context) (reply, error)) (reply, error) {
	return store.Command(ctx, s.redis, func(ctx context.Context) (reply, error) {
		if s.configured.Load() {
			answer, err := call(ctx)
			if !redis.HasErrorPrefix(err, "FORMAT none") {
				return answer, err
			}
		}
		if err := s.addQueues(ctx); err != nil {
			return nil, err
		}
		return call(ctx)
	})
}

func (s *Store) eval(ctx context.Context, lua *script.Script, args []any) (reply, error) {
	return lua.Run(ctx, s.redis.Client, s.keys, s.withLease(args)...).Slice()
}

func (s *Store) withLease(args []any) []any {
	return append([]any{s.options.Lease.Milliseconds()}, args...)
}

// reply is a script's answer. A part that is missing reads as its zero value.
type reply []any

func part[T any](r reply, i int) (value T) {
	if i < len(r) {
		value, _ = r[i].(T)
	}
	return value
}

func (r reply) text(i int) string            { return part[string](r, i) }
func (r reply) list(i int) reply             { return part[[]any](r, i) }
func (r reply) number(i int) int             { return int(part[int64](r, i)) }
func (r reply) flag(i int) bool              { return r.number(i) == 1 }
func (r reply) duration(i int) time.Duration { return millis(part[int64](r, i)) }
func (r reply) time(i int) time.Time         { return timeAt(part[int64](r, i)) }

func (r reply) texts() []string {
	texts := make([]string, len(r))
	for i := range r {
		texts[i] = r.text(i)
	}
	return texts
}

func (r reply) tickets(from int) (tickets []Ticket) {
	for i := from; i < len(r); i++ {
		tickets = append(tickets, Ticket(r.text(i)))
	}
	return tickets
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// ceilMillis rounds up, so that nothing happens early and no short duration becomes none.
func ceilMillis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// timeAt reads ms since 1970, where zero means never.
func timeAt(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// integer reads a number that a script or Redis wrote. Empty text is zero.
func integer(text string) int64 {
	if text == "" {
		return 0
	}
	number, _ := strconv.ParseInt(text, 10, 64)
	return number
}

func withAll[T any](args []any, values []T) []any {
	for _, value := range values {
		args = append(args, value)
	}
	return args
}
