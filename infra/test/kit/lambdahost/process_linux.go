package lambdahost

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A stopped process would otherwise outlive a test that panics.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// awaitStop returns once every thread has stopped, or the process has ended.
// SIGSTOP goes to one thread, and the others run on until that one is scheduled.
func (p *Process) awaitStop() {
	for !p.gone() && errors.Is(unix.Waitid(unix.P_PID, p.os.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
}

// PeakBytes gives the most memory that a running process has held.
func PeakBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int64
	_, err = fmt.Sscan(peak, &kilobytes)
	return kilobytes << 10, err
}

// Usage gives zero for a process that is gone.
func (p *Process) Usage() (usage Usage) {
	peak, err := PeakBytes(p.os.Pid)
	if err != nil || p.gone() {
		return usage
	}
	usage.PeakBytes = peak

	// This is the id that clock_getcpuclockid gives. /proc counts only in hundredths of a second.
	var spent unix.Timespec
	if unix.ClockGettime(int32(^p.os.Pid<<3|2), &spent) == nil {
		usage.CPU = time.Duration(spent.Nano())
	}
	return usage
}
