package video

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

type watchedRun struct {
	*jobtest.Run
	onProgress func()
}

func (r watchedRun) Progress(float64) { r.onProgress() }

// midway calls act with ffmpeg's process id once a long job reports progress.
func midway(ctx context.Context, t *testing.T, act func(pid int)) (pid int, err error) {
	t.Helper()
	short := kit.TempFile(t, "short.mp4", generate(t, "short.mp4", "-f lavfi -i testsrc=s=160x120:r=30:d=10 -preset ultrafast"))
	long := generate(t, "long.mp4", "-stream_loop 100 -i "+short+" -c copy")
	ffmpeg, _ := exec.LookPath("ffmpeg")
	dir := t.TempDir()
	// A copy by cp is not open for writing in this process when a parallel test forks.
	script := kit.TempFile(t, "script", fmt.Appendf(nil, "#!/bin/sh\necho $$ > '%s/pid'\nexec '%s' \"$@\"\n", dir, ffmpeg))
	watched := standard
	watched.program = filepath.Join(dir, "ffmpeg")
	kit.Check(t, errors.Join(exec.Command("cp", script, watched.program).Run(), os.Chmod(watched.program, 0o700)))
	run := watchedRun{runOn(long), func() {
		if pid == 0 {
			text, _ := os.ReadFile(filepath.Join(dir, "pid"))
			if pid, _ = strconv.Atoi(strings.TrimSpace(string(text))); pid > 0 {
				act(pid)
			}
		}
	}}
	_, err = attempt(ctx, t, watched, run, request(`"preset":"webm-720p"`))
	if pid == 0 || run.Saved != nil {
		t.Fatalf("the job was not caught midway: %v", err)
	}
	return pid, err
}

func TestCancelKillsFFmpeg(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	pid, err := midway(ctx, t, func(int) { cancel() })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(fmt.Sprintf("/proc/%d", pid)); err == nil {
		t.Error("ffmpeg is still there")
	}
}

func TestStoppedFFmpegIsWorthARetry(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		_, err := midway(t.Context(), t, func(pid int) { _ = syscall.Kill(pid, signal) })
		_, final := errors.AsType[*handler.Verdict](err)
		if coded, _ := errors.AsType[*job.Error](err); final || coded == nil || coded.Code != "ffmpeg_failed" {
			t.Errorf("%v: got %v, want a passing ffmpeg_failed", signal, err)
		}
	}
}

func TestFFmpegSeesNoSecrets(t *testing.T) {
	t.Setenv("LLM_API_KEY", "dummy-secret")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, _ = midway(ctx, t, func(pid int) {
		defer cancel()
		environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if err != nil || strings.Contains(string(environment), "dummy-secret") {
			t.Errorf("the key reached ffmpeg, or its environment is unreadable: %v", err)
		}
	})
}

// refuseDeathSignal does to this thread and its children what Lambda's sandbox does.
func refuseDeathSignal(t *testing.T) {
	runtime.LockOSThread() // For good, so that the thread ends with the test.
	const load, unless, give = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const number, firstArgument = 0, 16
	filter := []unix.SockFilter{
		{Code: load, K: number}, {Code: unless, K: unix.SYS_PRCTL, Jf: 3},
		{Code: load, K: firstArgument}, {Code: unless, K: unix.PR_SET_PDEATHSIG, Jf: 1},
		{Code: give, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}, {Code: give, K: unix.SECCOMP_RET_ALLOW},
	}
	kit.Check(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Skip("needs seccomp: ", errno)
	}
}

func TestVideoIsConvertedWhereTheSandboxRefusesADeathSignal(t *testing.T) {
	t.Parallel()
	clip := generate(t, "clip.mp4", twoSeconds)
	refuseDeathSignal(t)
	probe := exec.Command("true")
	if probe.SysProcAttr = dieWithParent(); !errors.Is(probe.Run(), syscall.EPERM) {
		t.Fatal("the filter does not refuse it")
	}
	if out, _ := transcode(t, clip, `"preset":"poster"`); out.Width != 160 {
		t.Errorf("got %+v", out)
	}
}
