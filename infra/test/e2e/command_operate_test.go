package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

func idOfKey(secret string) string { return strings.Split(secret, "_")[1] }

func TestEachRoleDoesWhatItMayAndIsToldWhatItLacks(t *testing.T) {
	_, admin := newSystem(t, setup{}).startOperated()
	acme, viewer := admin.as(admin.run("keys create --tenant acme --kinds echo")), admin.as(admin.run("keys create --role viewer --name support"))
	monitor, service := admin.as(admin.run("keys create --role monitor")), admin.as(admin.run("keys create --role service"))
	own, others := acme.run("submit echo"), service.run("submit echo --tenant globex")

	acme.try("whoami").shows(`(?m)^tenant +acme\nkinds +echo$`)
	acme.try("jobs").shows(`^ID.*\n` + own + `.*\n$`)
	acme.try("job", others).refused(`no such job`)
	acme.try("submit llm.chat", chatJSON("hi", nil)).refused(`kind: .*\(403\)\nsluice whoami`)
	acme.try("tenant set acme --daily-budget 100").refused(`role is .*admin`)
	service.run("tenant set acme --daily-budget 1")
	service.try("pause echo").refused(`needs a key whose role is admin`)
	viewer.try("job", others).shows(`globex`)
	viewer.try("cancel", others).refused(`needs a key whose role is`)
	monitor.try("status").shows(`dispatcher_live +true`)
	monitor.try("jobs").refused(`needs a key whose role is`)
	admin.as("").try("jobs").refused(`needs a key: set SLUICE_KEY`)
	admin.as("wrong").try("cancel a b c").refused(`the key is wrong.*\nSet SLUICE_KEY.*\n2 more were not tried`)

	listed := viewer.run("keys") + viewer.run("keys list --json")
	equal(t, "the list has ids", strings.Count(listed, idOfKey(acme.key)), 2)
	for _, args := range [][]string{{"revoke", acme.key}, {"revoke", idOfKey(acme.key), "--successor", viewer.key}, {operatorKey}} {
		said := admin.try("keys", args...)
		said.refused(`is a key's secret`)
		listed += said.stderr
	}
	for _, secret := range []string{acme.key, viewer.key, operatorKey} {
		equal(t, "a secret is printed again", strings.Contains(listed, secret), false)
	}
}

func TestScheduleGoesToItsKeysSuccessorAndFiresNow(t *testing.T) {
	_, admin := newSystem(t, setup{}).startOperated()
	old, next := admin.as(admin.run("keys create --tenant acme")), admin.as(admin.run("keys create --tenant acme"))
	old.piping(`{"cron": "@yearly", "job": {"kind": "echo", "input": 12345678901234567890}}`).try("schedules put report -").shows(`job.input +12345678901234567890\n`)
	old.try("schedules put report", `{"cron": "often", "job": {"kind": "echo", "input": 1}}`).refused(`cron: `)
	admin.try("keys revoke", idOfKey(old.key), "--successor", "").refused(`--successor is empty`)
	admin.run("keys revoke", idOfKey(old.key), "--successor", idOfKey(next.key))
	old.try("schedules").refused(`revoked`)

	admin.try("schedules").shows(`\nreport +acme +acme +@yearly +UTC +\d{4}-01-01T00:00:00Z +- +-\n$`)
	admin.try("schedules show report").refused(`needs --scope`)
	admin.try("schedules show report --scope acme").shows(`key_id +` + idOfKey(next.key))
	fired := admin.run("schedules fire report --scope acme --idempotency-key today")
	equal(t, "a repeat", next.run("schedules fire report --idempotency-key today"), fired)
	equal(t, "its result", next.run("follow", fired), "12345678901234567890")
	equal(t, "another is new", next.run("schedules fire report") != fired, true)
	next.run("schedules delete report")
	equal(t, "what is left", admin.run("schedules --json"), `{"schedules":[]}`)
}

func TestFiredGraphAndBatchCanBeFollowed(t *testing.T) {
	_, term := newSystem(t, setup{}).startOperated()
	term.run("schedules put graph", `{"cron": "@yearly", "graph": {"jobs": [
		{"name": "first", "kind": "echo", "input": 1}, {"name": "second", "kind": "echo", "input": 2, "after": ["first"]}]}}`)
	term.run("schedules put batch", `{"cron": "@yearly", "batch": {"lines": [{"kind": "echo", "input": 1}, {"kind": "echo", "input": 2}]}}`)

	graph := kit.Decode[struct{ Jobs map[string]string }](t, []byte(term.run("schedules fire graph --json --idempotency-key today")))
	equal(t, "the last job's result", term.run("follow", graph.Jobs["second"]), "2")
	equal(t, "what a repeat prints", term.run("schedules fire graph --idempotency-key today"), graph.Jobs["first"])
	term.try("job --wait --json", term.run("schedules fire batch")).shows(`"done":2`)
}

func TestChangingOneLimitKeepsTheOthers(t *testing.T) {
	p, term := newSystem(t, setup{}).startOperated()
	const tenant = "a/b c?"
	plan := func(want string) {
		t.Helper()
		term.try("tenant show --json", tenant).shows(regexp.QuoteMeta(`{"tenant":"a/b c?",` + want + `,"spent_today_usd"`))
	}
	p.ok("PUT", "/v1/tenants/"+url.PathEscape(tenant), object{"daily_tokens": 0, "monthly_budget_usd": 0, "requests_per_minute": 9, "models": []string{}, "max_priority": "low"})
	term.run("tenant set --daily-budget 0.25", tenant)
	plan(`"daily_tokens":0,"daily_budget_usd":0.25,"monthly_budget_usd":0,"requests_per_minute":9,"models":[],"max_priority":"low"`)
	term.run("tenant set --unset monthly-budget,requests_per_minute --daily-tokens 2000000000 --models", "a, b", tenant)
	term.try("tenant set", tenant).refused(`nothing to change`)
	term.try("tenant set --unset budget", tenant).refused(`"budget" is none`)
	term.try("tenant set --unset models --models a", tenant).refused(`both set and unset`)
	term.try("tenant set --daily-budget -1", tenant).refused(`--daily-budget: `)
	term.try("tenant erase", tenant).refused(`add --yes`)
	plan(`"daily_tokens":2000000000,"daily_budget_usd":0.25,"models":["a","b"],"max_priority":"low"`)
	term.run("tenant erase --yes", tenant)
	term.try("tenant show", tenant).shows(`^tenant .*\nspent_today`)

	term.run("queues set echo --concurrency 3 --tenant-concurrency 2")
	term.run("pause echo")
	id := term.run("submit echo")
	term.try("queues").shows(`(?m)^echo +1 +0 +0 +0 +[\d.]+ +3 +closed +paused$`)
	term.try("queues set echo --unset concurrency").shows(`(?ms)^paused +true$.*^concurrency +100\ntenant_concurrency +2$`)
	term.run("resume echo")
	p.done(id)
}

func TestRedriveGoesOnUntilItIsDone(t *testing.T) {
	s := newSystem(t, setup{behave: refuseBad})
	p, term := s.startOperated()
	mine, others := p.submit(chatAs("acme", "bad")), p.submit(chatAs("globex", "bad"))
	code := p.Await(mine, job.Failed).Error.Code
	p.Await(others, job.Failed)
	term.try("failures").shows(`\nllm +` + code + ` +2 `)
	s.llm.Behave(nil)

	// A real server runs out of time only with far more jobs than a test can make.
	var requests atomic.Int32
	server := httputil.NewSingleHostReverseProxy(kit.Must(url.Parse(p.URL)))
	hurried := term.at(kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) > 2 {
			server.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, `{"code": "unfinished"}`)
	}))
	term.try("redrive llm --tenant", "").refused(`--tenant is empty`)
	hurried.try("redrive llm --tenant acme --code", code).want(0, `^retried +1\nleft +0\n$`, `last part`)
	p.done(mine)
	equal(t, "the other tenant's", p.Job(others).State, job.Failed)
	term.try("usage --tenant acme").shows(`^DAY .*\n\S+ +acme +plain +\d+ +5 +5 `)
}

func TestCommandNamesAWrongAddressAtOnce(t *testing.T) {
	p, term := newSystem(t, setup{}).startOperated()
	id := term.run("submit echo --delay 1h")
	var requests atomic.Int32
	serving := func(handler http.HandlerFunc) terminal {
		return term.at(kit.Serve(t, func(w http.ResponseWriter, r *http.Request) { requests.Add(1); handler(w, r) }))
	}
	moved := serving(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, p.URL+r.URL.Path, http.StatusMovedPermanently)
	})
	site := serving(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") })
	cutting := serving(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for _, words := range []string{"jobs", "submit echo --wait", "follow " + id, "job --wait " + id, "delete " + id} {
		for _, wrong := range []terminal{moved, site, cutting, term.at(p.URL + "/v1"), term.at(strings.TrimPrefix(p.URL, "http://"))} {
			wrong.try(words).refused(`SLUICE_URL`)
		}
	}
	equal(t, "requests, with none repeated", requests.Load(), 15)
	cutting.try("submit echo").refused(`repeat this with --idempotency-key "\w+"`)
	p.Kill()
	term.try("submit echo").refused(`^sluice: no answer from 127.0.0.1:\d+: .*refused\nSet SLUICE_URL .* sluice serve\n$`)
}

func TestReadGivesUpOnASilentServer(t *testing.T) {
	takeTurn(t, mostlyWaiting)
	silent := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	terminal{t: t, url: silent}.try("status").refused(`no answer from .*: silent for 15s\nSet SLUICE_URL`)
}

func TestCompletionOffersLiveNamesAndIsSilentWithoutAServer(t *testing.T) {
	p, term := newSystem(t, setup{}).startOperated()
	term.run("schedules put nightly", `{"cron": "@yearly", "job": {"kind": "echo", "input": 1}}`)
	offers := func(term terminal, words, begun, want string) {
		t.Helper()
		term.try("__complete "+words, begun).want(0, "^"+strings.ReplaceAll(want, " ", "\n")+":4\n$", `^Completion ended.*\n$`)
	}
	offers(term, "pause", "b", "backup batch ")
	offers(term, "pause echo", "", "")
	offers(term, "queues set", "l", "lambda llm ")
	offers(term, "submit", "image.", "image.compose image.thumbnail ")
	offers(term, "jobs --queue", "v", "video ")
	offers(term, "redrive echo --kind", "ec", "echo ")
	offers(term, "schedules show", "", "nightly ")
	offers(term.as("wrong"), "pause", "", "")
	offers(term.at(kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })), "pause", "", "")

	// The script takes the words from the package bash-completion, which may not be here.
	bash := exec.Command("bash", "-c", `source <(sluice completion bash) && complete -p sluice
		_get_comp_words_by_ref() { words=(sluice resume ec) cword=2 cur=ec prev=resume; }
		__start_sluice 2>/dev/null; echo "${COMPREPLY[@]}"`)
	bash.Env = term.shellEnv()
	equal(t, "bash", string(kit.Must(bash.CombinedOutput())), "complete -o default -F __start_sluice sluice\necho\n")

	p.Kill()
	offers(term, "pause", "", "")
	offers(term, "jobs --state", "", "queued running done failed cancelled ")
}

func TestDocumentedCommandsRun(t *testing.T) {
	kit.Needs(t, "jq", "jq")
	provider := fakeprovider.ForTest(t, fakeprovider.Always(fakeprovider.NoCredit()))
	p, term := newSystem(t, setup{providers: fmt.Sprintf("openai: {url: %q}", provider.URL())}).startOperated()
	runbook := kit.Read("docs/guides/runbook.md")
	equal(t, "the runbook calls a route by hand", regexp.MustCompile(`curl|/v1/`).MatchString(runbook), false)
	scripts := []string{strings.Replace(kit.Blocks(kit.Read("docs/reference/command.md"), "sh")[0], "http://127.0.0.1:8000", p.URL, 1)}
	for _, block := range kit.Blocks(runbook, "sh") {
		if !strings.HasPrefix(block, "aws ") {
			scripts = append(scripts, block)
		}
	}
	for _, inline := range regexp.MustCompile("`(sluice [^`]+)`").FindAllStringSubmatch(runbook, -1) {
		scripts = append(scripts, inline[1])
	}
	equal(t, "found the examples", len(scripts) > 15, true)

	newKey := func() string { return idOfKey(term.run("keys create --tenant acme")) }
	standsFor := map[string]func() string{
		"QUEUE": func() string { return "video" }, "TENANT": func() string { return "acme" }, "OLD_KEY_ID": newKey, "NEW_KEY_ID": newKey,
		"JOB_ID": func() string { return p.fails(p.submit(ask("hi", job.Request{Queue: "openai"}, nil)), "no_credit").ID },
	}
	for _, script := range scripts {
		for placeholder, value := range standsFor {
			if strings.Contains(script, placeholder) {
				script = strings.ReplaceAll(script, placeholder, value())
			}
		}
		bash := exec.CommandContext(t.Context(), "bash", "-e", "-o", "pipefail", "-c", script)
		bash.Env = term.shellEnv()
		if output, err := bash.CombinedOutput(); err != nil {
			t.Errorf("%s\n%v: %s", script, err, output)
		}
	}
}
