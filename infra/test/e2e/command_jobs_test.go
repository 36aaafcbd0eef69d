package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

// refuseBad fails for good each call whose prompt is "bad".
func refuseBad(call fakeprovider.Call) fakeprovider.Reply {
	if call.Prompt == "bad" {
		return fakeprovider.BadRequest()
	}
	return fakeprovider.Reply{}
}

func TestSubmitTakesInputAsPeopleSaveIt(t *testing.T) {
	_, term := newSystem(t, setup{}).startOperated()
	const clean = `{"n":12345678901234567890123,"price":0.10,"text":"안녕"}`
	saved := "\ufeff" + strings.ReplaceAll(clean, ",", ",\r\n  ") + "\r\n"
	equal(t, "an argument", term.run("submit echo --wait", clean), clean)
	equal(t, "a file", term.run("submit echo --wait", "@"+kit.TempFile(t, "in put.json", saved)), clean)
	equal(t, "standard input", term.piping(saved).run("submit echo - --follow"), clean)
	equal(t, "none", term.run("submit echo --wait"), "{}")
	term.try("submit echo --wait --json", clean).shows(`^\{"id":.*"result":\{"n":12345678901234567890123,.*\}\n$`)

	for input, why := range map[string]string{
		"":                         `standard input is not JSON: line 1: unexpected end`,
		"{\r\n\"a\": 1,\r\n}":      `standard input is not JSON: line 3: `,
		"{}\n{}":                   `line 2: .*after top-level value`,
		"\xff\xfe{\x00}\x00":       `is not UTF-8`,
		"\"caf\xe9\"":              `is not UTF-8`,
		`{"a": 1, "a": 2}`:         `\(400\)`,
		strings.Repeat("1", 5<<20): `over the API's limit of 4 MiB`,
	} {
		term.piping(input).try("submit echo -").refused(why)
	}
	term.try("submit echo input.json").refused(`is not JSON: .*@FILE`)
	term.try("submit echo @absent.json").refused(`absent.json: no such file`)
	equal(t, "lines of the table", strings.Count(term.run("jobs"), "\n"), 5)
}

func TestSubmitsOptionsReachTheJobOrAreNamedAsAtFault(t *testing.T) {
	p, term := newSystem(t, setup{}).startOperated()
	first := term.run("submit echo 1")
	options := "submit echo 2 --tenant acme --priority low --idempotency-key once --order-key o --delay 1h --deadline 2h --timeout 9s" +
		" --max-attempts 2 --if-lost fail --keep 3h --max-cost .5 --metadata a=b=c,d --metadata e="
	id := term.run(options)
	equal(t, "a repeat", term.run(options), id)
	equal(t, "the request", string(kit.Encode(p.Job(id).Request)), `{"kind":"echo","input":2,"queue":"echo","tenant":"acme","priority":"low","idempotency_key":"once",`+
		`"order_key":"o","delay":"1h","deadline":"2h","timeout":"9s","max_attempts":2,"if_lost":"fail","keep":"3h","max_cost_usd":0.5,"metadata":{"a":"b=c,d","e":""}}`)
	equal(t, "after", fmt.Sprint(p.Job(term.run("submit echo --after", first)).After), "["+first+"]")
	term.try("job", id).shows(`(?m)^waiting.reason +scheduled$`)

	for words, why := range map[string]string{
		"submit":                                             `KIND is missing: see sluice submit --help`,
		"submit echo 1 2":                                    `"2" is an argument too many`,
		"submit ech":                                         `kind: "ech" is not one of echo`,
		"submit echo --delay 5":                              `--delay: "5" is not a duration`,
		"submit echo --run-at tomorrow":                      `--run-at: `,
		"submit echo --max-cost 1,5":                         `--max-cost must be a plain number`,
		"submit echo --max-cost -1":                          `--max-cost: `,
		"submit echo --max-attempts 1.5":                     `--max-attempts: `,
		"submit echo --metadata a":                           `--metadata takes NAME=VALUE`,
		"submit echo --tenant a --tenant b":                  `--tenant is given twice`,
		"submit echo --tenant=":                              `--tenant is empty`,
		"submit echo --save-to store=s --save-to key=k":      `--save-to: "s" is not a name under stores`,
		"submit echo 3 --tenant acme --idempotency-key once": `409 key_conflict`,
		`submit http.request {"url":"x"}`:                    `input.url: `,
		"jobs --state finished":                              `--state: `,
		"jobs --limit -1":                                    `--limit must be a whole number`,
		"signal " + first + " go":                            `409`,
		"job ../keys":                                        `no such job(.|\n)*sluice jobs`,
		"job ..":                                             `no such job`,
		"delete " + first + "?":                              `no such job`,
	} {
		term.try(words).refused(why)
	}
	term.try("jobs --tenant acme --idempotency-key once").shows(`^ID.*\n` + id + `.*\n$`)
	term.try("submit echo --idempotency-key", "a\nb").refused(`must be one line`)
	term.try("signal --idempotency-key 한번", id, "approval", `{"approved": true}`).want(0, `^$`, `Sent approval`)
	term.try("signal --idempotency-key 한번", id, "approval", `{"approved": false}`).refused(`signal_conflict`)
}

func TestExitCodeTellsFailedWorkFromARefusedRequest(t *testing.T) {
	s := newSystem(t, setup{behave: refuseBad})
	p, term := s.startOperated()
	term.try("submit llm.chat --wait", chatJSON("bad", nil)).want(2, `^$`, `Submitted \w+\.\n.* is failed: \w+: .`)
	term.try("submit llm.chat --follow", chatJSON("bad", nil)).want(2, `^$`, `is failed`)
	failed := kit.Decode[job.Job](t, []byte(term.try("submit llm.chat --wait --json", chatJSON("bad", nil)).want(2, `"state":"failed"`, "").stdout)).ID
	term.try("job", failed).shows(`(?m)^attempts.1.error.code `)
	term.run("retry --input", chatJSON("good", nil), failed)
	term.try("job --wait", failed).shows(`(?m)^state +done$`)

	a, b := term.run("submit echo --delay 1h"), term.run("submit echo --delay 1h")
	following := term.start("follow", a)
	term.try("cancel", a, failed, b).refused(`Cancelled ` + a + `.\nCancelled ` + b + `.\nsluice: ` + failed + `: its state is done`)
	following().want(2, `^$`, `is cancelled`)
	term.try("job --wait", b).want(2, `cancelled`, "")
	term.run("delete", a, b)
	p.Do("GET", "/v1/jobs/"+b, nil).Want(404)
	term.try("follow", b).refused(`no such job`)
}

func TestJobCommandsTakeABatch(t *testing.T) {
	s := newSystem(t, setup{behave: refuseBad})
	p, term := s.startOperated()
	submit := func(key string, body any) string {
		return kit.Decode[struct{ ID string }](t, p.ok("POST", "/v1/batches", body, "Idempotency-Key", key)).ID
	}
	mixed := submit("mixed", fmt.Sprintf("%s\n%s\n", kit.Encode(chat("good")), kit.Encode(chat("bad"))))
	term.try("job --wait", mixed).want(2, `(?m)^counts.done +1\ncounts.failed +1$`, `1 failed and 0 were cancelled`)
	term.try("jobs --state failed --batch", mixed).shows(`^ID.*\n\w+-2 .*bad_request\n$`)
	term.try("follow", mixed).refused(`sluice job batch_\w+ --wait`)
	s.llm.Behave(nil)
	term.try("retry", mixed).want(0, `^$`, `^Retried batch_\w+\.\n$`)
	term.try("job --wait", mixed).shows(`(?m)^counts.done +2$`)

	late := submit("late", `{"kind": "echo", "input": 1, "delay": "1h"}`)
	term.try("batches --idempotency-key late").shows(`^ID.*\n` + late + ` +default +running +1 +1 .*\n$`)
	term.run("cancel", late)
	term.try("job --wait", late).want(2, `(?m)^counts.cancelled +1$`, `is cancelled`)
	rejected := submit("rejected", object{"source": p.Upload("no JSON\n")})
	term.try("job --wait", rejected).want(1, `(?m)^errors.1.line +1$`, `rejected, and nothing ran: .*line 1`)

	term.run("delete", mixed, late, rejected)
	term.try("job", mixed).refused(`no such batch.*\n.*sluice batches`)
	equal(t, "what is left", term.run("batches --json"), `{"batches":[]}`)
}

func TestFollowPrintsTextAsItComesAndOutlastsARestart(t *testing.T) {
	pace := make(chan struct{})
	s := newSystem(t, setup{behave: fakeprovider.Always(fakeprovider.Reply{Text: "first try", Pace: pace})})
	p, term := s.startOperated()
	id := term.run("submit llm.chat", chatJSON("hello", object{"stream": true}))
	follower := kit.Spawn(t, exec.Command(program("sluice"), "follow", id), term.env()...)
	follower.AwaitLog("first")

	s.llm.Behave(fakeprovider.Always(fakeprovider.Reply{Text: "second try"}))
	p.Interrupt()
	s.startOperated("SLUICE_ADDR=" + strings.TrimPrefix(p.URL, "http://"))
	follower.AwaitEnd()
	printed{t, "follow", follower.Command.ProcessState.ExitCode(), follower.Log(), ""}.shows(`first ?\n(.|\n)*given up(.|\n)*\nsecond try\n$`)
	equal(t, "a late reader's text", term.run("follow", id), "second try")
	term.try("follow --json", id).shows(`(?s)^\{"event":"delta","data":\{"text":"second.*\n\{"event":"state","data":\{"id":"` + id + `","state":"done".*\}\n$`)
}

func TestListsPageThroughToTheLimit(t *testing.T) {
	p, term := newSystem(t, setup{}).startOperated()
	p.submitMany(230, func(i int) job.Request { return job.Request{Kind: "echo", Input: kit.Encode(i), Delay: seconds(3600)} })
	type page struct {
		Jobs   []job.Job
		Cursor string `json:"next_cursor"`
	}
	list := func(words string) page { return kit.Decode[page](t, []byte(term.run("jobs --json "+words))) }
	first := list("--limit 130")
	rest, seen := list("--limit 0 --cursor "+first.Cursor), map[string]bool{}
	for _, j := range append(first.Jobs, rest.Jobs...) {
		seen[j.ID] = true
	}
	equal(t, "the first, the rest, and different ones", fmt.Sprint(len(first.Jobs), len(rest.Jobs), len(seen)), "130 100 230")
	equal(t, "the last cursor", rest.Cursor, "")
	term.try("jobs").want(0, `^ID +KIND .*\n(\w+ +echo +echo +default +queued +\S+Z +scheduled\n){50}$`, `raise --limit`)
	term.try("jobs --state done").want(0, `^$`, `None found`)
	equal(t, "none as JSON", term.run("jobs --state done --json"), `{"jobs":[]}`)
}

func TestUsersTextCannotActOnTheTerminal(t *testing.T) {
	const rude = "a\x1b]0;title\a\x1b[31m\u009b2J\r\u202e\x7f\b\nb\tc"
	s := newSystem(t, setup{behave: func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Prompt == "bad" {
			return fakeprovider.Reply{Status: 400, Code: rude, Message: rude}
		}
		return fakeprovider.Reply{Text: rude}
	}})
	p, term := s.startOperated()
	const tenant = "한국\u009b31m\u202e&limit=1/#?%"
	with := job.Request{Tenant: tenant, Metadata: map[string]string{rude: rude}}
	good, bad := p.submit(ask("good", with, object{"stream": true, "model": "m\u009b"})), p.submit(ask("bad", with, nil))
	for _, args := range [][]string{
		{"follow", good}, {"follow", good, "--json"}, {"follow", bad}, {"job", good}, {"job", bad, "--wait"}, {"job", good, "--json"},
		{"submit", "echo", string(kit.Encode(rude)), "--wait"}, {"submit", rude}, {"cancel", rude}, {"jobs", "--tenant", tenant}, {"failures"}, {"usage"},
		{"tenant", "--sort", "tokens"}, {"tenant", "show", tenant},
	} {
		said := term.try("", args...)
		all := said.stdout + said.stderr
		if !strings.Contains(all, `\u009b`) || strings.ContainsFunc(all, func(r rune) bool { return r == '\u202e' || unicode.IsControl(r) && r != '\n' && r != '\t' }) {
			t.Errorf("sluice %q printed %q", args, all)
		}
	}
	term.try("failures").shows(`^QUEUE.*\nllm [^\t\n]*\n$`)
	term.try("jobs --tenant", tenant).shows(`^ID +KIND +QUEUE  TENANT {27}STATE.*\n(.* 한국\\u009b31m\\u202e&limit=1/#\?%  (done|failed) .*\n){2}$`)
	equal(t, "the text in JSON", kit.Decode[job.Job](t, []byte(term.run("job --json", good))).Metadata[rude], rude)
}
