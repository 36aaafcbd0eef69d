// Package script makes one Redis script of a Lua file and the libraries that it
// requires, and has its errors name the file and line.
package script

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

//go:embed require.lua
var requireSource string

// Script is a Lua file that begins with a "#!lua" line. Beside it may be prelude.lua, which
// runs first, and lib/NAME.lua for each require('NAME'). It is put together on first use.
type Script struct {
	build func() *built
	// sending has a channel for each client that is sending the text. It closes when that is over.
	sending sync.Map
}

type built struct {
	*redis.Script
	parts []part
}

// part is a piece of a file. It begins at the script's line first, which is the file's line inFile.
type part struct {
	file          string
	first, inFile int
}

// New takes the file's path within files.
func New(files fs.FS, file string) *Script {
	return &Script{build: sync.OnceValue(func() *built { return assemble(files, file) })}
}

var required = regexp.MustCompile(`(?m)^local \w+ = require\('(\w+)'\)$`)

func assemble(files fs.FS, file string) *built {
	dir := path.Dir(file)
	read := func(name string) string {
		text, err := fs.ReadFile(files, path.Join(dir, name))
		if err != nil {
			panic(err) // The files are built in, and a test assembles every script.
		}
		return string(text)
	}
	var source strings.Builder
	var parts []part
	add := func(name string, line int, text string) {
		parts = append(parts, part{name, strings.Count(source.String(), "\n") + 1, line})
		source.WriteString(text)
	}

	name := path.Base(file)
	flags, body, _ := strings.Cut(read(name), "\n")
	fmt.Fprintf(&source, "%s\nlocal SCRIPT = %q\n", flags, strings.TrimSuffix(name, ".lua"))
	if prelude, err := fs.ReadFile(files, path.Join(dir, "prelude.lua")); err == nil {
		add("prelude.lua", 1, string(prelude))
	}
	// What stands above the first require runs before the libraries are set up.
	head := body
	if first := required.FindStringIndex(body); first != nil {
		head = body[:first[0]]
	}
	add(name, 2, head)
	if libraries := requiredBy(body, read); len(libraries) > 0 {
		add("require.lua", 1, requireSource)
		source.WriteString("function run_library(library_name, ...) if false then\n")
		for _, library := range libraries {
			fmt.Fprintf(&source, "elseif library_name == %q then\n", library)
			add("lib/"+library+".lua", 1, read("lib/"+library+".lua"))
		}
		source.WriteString("end end\n")
	}
	add(name, 2+strings.Count(head, "\n"), body[len(head):])
	return &built{redis.NewScript(source.String()), parts}
}

// requiredBy names the libraries that a file requires, and those that they do.
func requiredBy(text string, read func(name string) string) (names []string) {
	for texts := []string{text}; len(texts) > 0; texts = texts[1:] {
		for _, match := range required.FindAllStringSubmatch(texts[0], -1) {
			if !slices.Contains(names, match[1]) {
				names, texts = append(names, match[1]), append(texts, read("lib/"+match[1]+".lua"))
			}
		}
	}
	return names
}

// Run calls the script, and sends its text only if Redis lacks it.
func (s *Script) Run(ctx context.Context, client redis.Scripter, keys []string, args ...any) *redis.Cmd {
	return s.call(ctx, client, func(eval evalCommand) *redis.Cmd { return eval(ctx, client, keys, args...) })
}

// RunThen calls the script and sends more commands behind it, in one round trip. Those may be sent more than once.
func (s *Script) RunThen(ctx context.Context, client redis.Cmdable, then func(redis.Pipeliner), keys []string, args ...any) *redis.Cmd {
	return s.call(ctx, client, func(eval evalCommand) *redis.Cmd {
		pipe := client.Pipeline()
		call := eval(ctx, pipe, keys, args...)
		then(pipe)
		_, err := pipe.Exec(ctx)
		call.SetErr(err)
		return call
	})
}

type evalCommand func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd

// call has one of a client's callers send a missing script, while the others wait. Each
// copy of a text would take up to 100 KB of Redis's memory, and the time to compile it.
func (s *Script) call(ctx context.Context, client redis.Scripter, send func(evalCommand) *redis.Cmd) *redis.Cmd {
	for {
		call := send(s.build().EvalSha)
		if !missing(call) {
			return s.located(call)
		}
		sent := make(chan struct{})
		others, taken := s.sending.LoadOrStore(client, sent)
		if !taken {
			// Another's turn may have ended since Redis answered.
			if call = send(s.build().EvalSha); missing(call) {
				call = send(s.build().Eval)
			}
			s.sending.Delete(client)
			close(sent)
			return s.located(call)
		}
		select {
		case <-others.(chan struct{}):
		case <-ctx.Done():
			call.SetErr(ctx.Err())
			return call
		}
	}
}

func missing(call *redis.Cmd) bool { return redis.HasErrorPrefix(call.Err(), "NOSCRIPT") }

// scriptLine is how Redis, and the embedded one, point into a script.
var scriptLine = regexp.MustCompile(`(?:@?user_script|([ <])):(\d+)`)

type locatedError struct {
	text  string
	cause error
}

func (e *locatedError) Error() string { return e.text }
func (e *locatedError) Unwrap() error { return e.cause }

// IsFault tells a script's own error from Redis's refusal of a command within it, which may pass.
func IsFault(err error) bool {
	located, ok := errors.AsType[*locatedError](err)
	if !ok || strings.Contains(located.text, "cluster") || strings.Contains(located.text, "rehashing") {
		return false
	}
	return strings.HasPrefix(located.text, "ERR ") || strings.HasPrefix(located.text, "WRONGTYPE ")
}

func (s *Script) located(call *redis.Cmd) *redis.Cmd {
	err := call.Err()
	if _, fromRedis := errors.AsType[redis.Error](err); fromRedis && scriptLine.MatchString(err.Error()) {
		call.SetErr(&locatedError{s.Locate(err.Error()), err})
	}
	return call
}

// Locate puts files and lines in the place of the script's lines in an error's text.
func (s *Script) Locate(text string) string {
	return scriptLine.ReplaceAllStringFunc(text, func(found string) string {
		match := scriptLine.FindStringSubmatch(found)
		line, _ := strconv.Atoi(match[2])
		for _, p := range slices.Backward(s.build().parts) {
			if line >= p.first {
				return match[1] + p.file + ":" + strconv.Itoa(line-p.first+p.inFile)
			}
		}
		return found
	})
}
