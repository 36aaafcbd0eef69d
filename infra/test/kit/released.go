package kit

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

const (
	// Released is the commit of the last release.
	Released = "77ff2b9"
	// releasedMain is the package with which that release serves.
	releasedMain = "./infra/local"
)

// HasReleased reports whether this clone's history reaches that commit.
func HasReleased() bool { return Run(Path("."), "git", "cat-file", "-e", Released+"^{commit}") == nil }

// UnpackReleased puts that release's source in dir/release.
func UnpackReleased(dir string) error {
	archive := filepath.Join(dir, "release.tar")
	if err := Run(Path("."), "git", "archive", "--prefix=release/", "--output", archive, Released); err != nil {
		return err
	}
	return Run(dir, "tar", "-xf", archive)
}

// BuildReleasedServer builds the unpacked release's server as dir/released.
func BuildReleasedServer(dir string) error {
	return Run(filepath.Join(dir, "release"), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "../released", releasedMain)
}

// Run runs a program in dir, and has its output in the error if it fails.
func Run(dir, program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}
