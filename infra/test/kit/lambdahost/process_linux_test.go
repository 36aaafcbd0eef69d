package lambdahost

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestFreezeReturnsWithEveryThreadStopped(t *testing.T) {
	h := Start(os.Stderr)
	defer h.Close()
	h.Add(Function{Name: "probe", Binary: buildProbe(t), MemoryMB: 128, Timeout: time.Minute})
	for range 100 {
		if _, err := h.Invoke("probe", []byte(`""`)); err != nil {
			t.Fatal(err)
		}
		p := h.Invocations("probe")[0].Process
		thaw := p.Freeze()
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.os.Pid))
		if len(threads) < 2 {
			t.Fatalf("the threads are %v", threads)
		}
		for _, thread := range threads {
			if stat, err := os.ReadFile(thread); !strings.Contains(string(stat), ") T ") {
				t.Fatalf("a thread is not stopped: %.30s, %v", stat, err)
			}
		}
		thaw()
	}
}
