package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

const operatorKey = "the-operators-admin-key"

// terminal runs the built command against one address, with one key.
type terminal struct {
	t               *testing.T
	url, key, stdin string
}

type printed struct {
	t              *testing.T
	line           string
	code           int
	stdout, stderr string
}

// startOperated starts a server that needs keys, and gives an admin's terminal.
func (s *system) startOperated(env ...string) (*process, terminal) {
	p := s.start(append(env, "SLUICE_ADMIN_KEY="+operatorKey)...)
	p.Client = p.As(operatorKey)
	return p, terminal{t: s.t, url: p.URL, key: operatorKey}
}

func (term terminal) as(key string) terminal {
	term.key = key
	return term
}

func (term terminal) at(url string) terminal {
	term.url = url
	return term
}

func (term terminal) piping(stdin string) terminal {
	term.stdin = stdin
	return term
}

func (term terminal) env() []string {
	return []string{"SLUICE_URL=" + term.url, "SLUICE_KEY=" + term.key}
}

// shellEnv lets a script call the built command by its name.
func (term terminal) shellEnv() []string {
	return kit.Environment(append(term.env(), "PATH="+programsDir+":"+os.Getenv("PATH"))...)
}

// try splits words at spaces, and takes each of more as it is.
func (term terminal) try(words string, more ...string) printed {
	return term.start(words, more...)()
}

func (term terminal) start(words string, more ...string) (wait func() printed) {
	var stdout, stderr strings.Builder
	command := exec.CommandContext(term.t.Context(), program("sluice"), append(strings.Fields(words), more...)...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = kit.Environment(term.env()...), strings.NewReader(term.stdin), &stdout, &stderr
	kit.Check(term.t, command.Start())
	return func() printed {
		_ = command.Wait()
		return printed{term.t, strings.Join(command.Args[1:], " "), command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	}
}

// run gives the output of a command that must succeed, less its last line end.
func (term terminal) run(words string, more ...string) string {
	term.t.Helper()
	return strings.TrimSuffix(term.try(words, more...).want(0, "", "").stdout, "\n")
}

// want takes a pattern for each of the two outputs.
func (p printed) want(code int, stdout, stderr string) printed {
	p.t.Helper()
	if p.code != code || !regexp.MustCompile(stdout).MatchString(p.stdout) || !regexp.MustCompile(stderr).MatchString(p.stderr) {
		p.t.Errorf("sluice %.200s\nended with %d, want %d\nstdout %.2000q, want %q\nstderr %.2000q, want %q", p.line, p.code, code, p.stdout, stdout, p.stderr, stderr)
	}
	return p
}

func (p printed) shows(stdout string) { p.t.Helper(); p.want(0, stdout, "") }
func (p printed) refused(why string)  { p.t.Helper(); p.want(1, `^$`, why) }

func chatJSON(prompt string, more object) string { return string(chatInput(prompt, more)) }
