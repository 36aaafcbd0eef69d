// Package kit is the one home of the helpers that Sluice's tests and benchmarks
// share. It and the packages below it promise nothing: any name may change or go.
package kit

import (
	"os/exec"
	"testing"
	"time"
)

// Patience is how long a test waits for what should take a moment, even on a busy machine.
const Patience = 2 * time.Minute

// Must is for a step of a test's setup that cannot fail.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check ends the test at the first error.
func Check(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Needs gives a program's path, or skips the test and names the Debian package.
func Needs(t testing.TB, program, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("needs %s: apt-get install %s", program, debianPackage)
	}
	return path
}

// Slow leaves a test out of make test-quick.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("is slow: make test runs it")
	}
}

// Eventually waits until holds is true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Within(t, Patience, what, holds)
}

// Within is Eventually with a limit of its own.
func Within(t testing.TB, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	for began, pause := time.Now(), 5*time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Since(began) > limit {
			t.Fatalf("gave up after %s: %s", limit, what)
		}
		time.Sleep(pause)
	}
}

// Receive waits for a channel's next value.
func Receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("gave up after %s: %s", Patience, what)
	}
	return value
}

// Browser gives the path of Chromium or Chrome, or skips the test.
func Browser(t testing.TB) string {
	t.Helper()
	Slow(t)
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return Needs(t, "chromium", "chromium")
}
