package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

func (s *system) memory(field string) int {
	s.t.Helper()
	return s.info("Memory", field)
}

// info reads a number from Redis's INFO.
func (s *system) info(section, field string) int {
	s.t.Helper()
	info, err := s.redis.InfoMap(s.t.Context(), section).Result()
	kit.Check(s.t, err)
	number, err := strconv.Atoi(info[section][field])
	kit.Check(s.t, err)
	return number
}

func TestFullRedisRefusesSubmitsAndStillDrains(t *testing.T) {
	t.Parallel()
	for name, ballast := range map[string]int64{"filled by jobs": 0, "filled past maxmemory by another client": 16 << 20} {
		t.Run(name, func(t *testing.T) {
			release := make(chan struct{})
			s := newSystem(t, setup{
				redisArgs: []string{"--maxmemory", "12mb", "--maxmemory-policy", "noeviction"},
				behave:    fakeprovider.Always(fakeprovider.Reply{Hold: release}),
			})
			a, b := s.startTwo()
			prompts := map[string]string{}
			for i := 0; ; i++ {
				prompt := fmt.Sprint(i, strings.Repeat(" word", 2500))
				r := a.Do("POST", "/v1/jobs", keyed(chat(prompt)))
				if r.Status/100 != 2 {
					equal(t, "the problem's code", r.Refused(http.StatusServiceUnavailable).Code, "redis_full")
					break
				}
				if prompts[kit.Decode[job.Job](t, r.Body).ID] = prompt; i > 2000 {
					t.Fatal("12 MB took 25 MB of jobs")
				}
			}
			s.awaitActive(32)
			if ballast > 0 {
				kit.Check(t, s.redis.SetRange(t.Context(), "ballast", ballast, "x").Err())
				if err := s.redis.Set(t.Context(), "more", "x", 0).Err(); err == nil {
					t.Fatal("Redis is not full")
				}
				promptly(t, []time.Duration{a.refusesSubmit("redis_full"), b.refusesSubmit("redis_full"), a.refusesSubmit("redis_full")})
			}

			close(release)
			equal(t, "counts", b.drained("llm"), counts{Done: len(prompts)})
			equal(t, "calls", s.llm.Count(), len(prompts))
			t.Logf("%d jobs were accepted and done; Redis holds %d KiB", len(prompts), s.memory("used_memory")>>10)
			for id, prompt := range prompts {
				if answerOf(t, b.Job(id)) != prompt {
					t.Errorf("job %s has the wrong answer", id)
				}
				b.ok("DELETE", "/v1/jobs/"+id, nil)
			}
			kit.Check(t, s.redis.Del(t.Context(), "ballast").Err())
			a.awaitHealthy()
			a.done(a.submit(chat("room again")))
		})
	}
}

func TestDamagedRecordFailsItsOwnJobAndBlocksNoOther(t *testing.T) {
	s := newSystem(t, setup{redisArgs: []string{"--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru"}, llm: "concurrency: 1"})
	a := s.start()
	a.AwaitLog("volatile-lru")
	a.Pause("llm", true)
	damages := map[string]func(key string) error{
		"evicted":     func(key string) error { return s.redis.Del(t.Context(), key).Err() },
		"overwritten": func(key string) error { return s.redis.Set(t.Context(), key, "\xff|rubbish", 0).Err() },
		"truncated": func(key string) error {
			return s.redis.Set(t.Context(), key, s.redis.GetRange(t.Context(), key, 0, 20).Val(), 0).Err()
		},
		"another type": func(key string) error {
			s.redis.Del(t.Context(), key)
			return s.redis.RPush(t.Context(), key, "item").Err()
		},
	}
	var damaged, sound []string
	for name, damage := range damages {
		// The order key makes the sound job wait for the damaged one as well as behind it.
		id := a.submit(ask(name, job.Request{OrderKey: name}, nil))
		damaged, sound = append(damaged, id), append(sound, a.submit(ask("behind "+name, job.Request{OrderKey: name}, nil)))
		key := "{sluice}:job:" + id
		equal(t, "records at "+key, s.redis.Exists(t.Context(), key).Val(), 1)
		kit.Check(t, damage(key))
	}
	a.Pause("llm", false)

	for i := range sound {
		a.done(sound[i])
		a.fails(damaged[i], "corrupt_record")
	}
	equal(t, "counts", a.drained("llm"), counts{Done: len(sound), Failed: len(damaged)})
	equal(t, "calls", s.llm.Count(), len(sound))
}

func TestLargeResultsLeaveASmallRedisBounded(t *testing.T) {
	answer := strings.Repeat("0123456789", 3<<20/10)
	s := newSystem(t, setup{
		load: heavy, llm: "concurrency: 4", redisArgs: []string{"--maxmemory", "128mb", "--maxmemory-policy", "noeviction"},
		behave: fakeprovider.Always(fakeprovider.Reply{Text: answer}),
	})
	a, b := s.startTwo()
	ids := a.submitMany(500, numberedChat)
	equal(t, "counts", b.drained("llm"), counts{Done: 500})
	equal(t, "calls", s.llm.Count(), 500)
	for _, id := range []string{ids[0], ids[250], ids[499]} {
		if got := answerOf(t, b.Job(id)); got != answer {
			t.Errorf("job %s has an answer of %d bytes", id, len(got))
		}
	}
	peak := s.memory("used_memory_peak")
	t.Logf("Redis peaked at %.1f MiB for 1,500 MiB of results", float64(peak)/(1<<20))
	if peak > 16<<20 {
		t.Error("results seem to pass through Redis")
	}
}
