package store

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestRightsAreCheckedForEveryCommandThatIsSent(t *testing.T) {
	t.Parallel()
	checked := map[string]bool{"CLOSE": true, "PIPELINE": true, "PIPELINED": true, "TXPIPELINED": true}
	for line := range strings.SplitSeq(commands, ",") {
		checked[strings.Fields(line)[0]] = true
	}
	sent, found := regexp.MustCompile(`call(?:_with)?\([^,]*?'([A-Z]+)'|(?:Client|pipe|pubsub)\.([A-Z]\w+?)(?:WithScores|N)?\(`), 0
	kit.Check(t, fs.WalkDir(os.DirFS("."), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") {
			return err
		}
		for _, match := range sent.FindAllStringSubmatch(string(kit.Must(os.ReadFile(path))), -1) {
			if found++; !checked[strings.ToUpper(match[1]+match[2])] && match[2] != "ChannelWithSubscriptions" {
				t.Errorf("%s sends %s, which commands lacks", path, match[1]+match[2])
			}
		}
		return nil
	}))
	if found < 200 {
		t.Errorf("only %d commands were found in the source", found)
	}
}

func TestEachMissingRightIsNamed(t *testing.T) {
	t.Parallel()
	server := kit.StartRedis(t)
	admin := kit.Connect(t, server.URL())
	check := func(rules string) error {
		kit.Check(t, admin.ACLSetUser(t.Context(), "sluice", strings.Fields("reset on >hush "+rules)...).Err())
		r := kit.Must(Open(Options{URL: "redis://sluice:hush@" + server.Addr(), Namespace: "sluice"}))
		defer r.Close()
		return r.CheckRights(t.Context())
	}
	const enough = "~{sluice}:* &{sluice}:* +@all -@dangerous"
	kit.Check(t, check(enough))
	wanted := map[string]string{
		"~* +@all":          "PUBLISH, SUBSCRIBE. It needs those commands, the keys ~{sluice}:* and the channels &{sluice}:*",
		"~other:* &* +@all": "{sluice}:*", "~* &* +@all -@scripting": "eval", "%R~* &* +@all": "{sluice}:*", enough + " resetpass >other": "password",
	}
	for line := range strings.SplitSeq(commands, ",") {
		if name := strings.Fields(line)[0]; name != "EVAL" {
			wanted[enough+" -"+name] = "may not run " + name + "."
		}
	}
	for rules, want := range wanted {
		if err := check(rules); !errors.Is(err, ErrUnfit) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %s", rules, err, want)
		}
	}
}
