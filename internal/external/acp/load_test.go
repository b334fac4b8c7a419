package acp_test

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/internal/external/acp"
)

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestFlood_SlowsTheAgentAndLosesNothing(t *testing.T) {
	const updates = 100_000
	synctest.Test(t, func(t *testing.T) {
		var lines int
		var growth int64
		base := liveHeap()
		slowLog := writerFunc(func(p []byte) {
			time.Sleep(5 * time.Millisecond)
			if !bytes.HasPrefix(p, []byte("line ")) {
				return
			}
			lines++
			if lines%(updates/4) == 0 {
				growth = max(growth, liveHeap()-base)
			}
		})
		turn := attach(t, fake, acp.Turn{Prompt: fmt.Sprintf("flood %d\ntool ls\nsay ok", updates), Log: slowLog})
		wantSuccess(t, turn.run(t.Context()), "ok")
		equal(t, "lines in the log", lines, updates)
		if growth > 4<<20 {
			t.Errorf("the heap grew by %d bytes", growth)
		}
	})
}

func TestFlood_OfToolCallsIsCounted(t *testing.T) {
	p := play(t, acp.Turn{Prompt: strings.Repeat("tool ls\n", 2500) + "say ok"})
	wantSuccess(t, p.Result, "ok")
	equal(t, "last call", p.tools[len(p.tools)-1], acp.ToolUse{Title: "ls", Kind: "execute", Count: 2500})
}

func TestHugeUpdate_CostsBoundedMemory(t *testing.T) {
	for _, size := range []int{20 << 20, 200 << 20} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		p := play(t, acp.Turn{Prompt: fmt.Sprintf("huge %d\nsay ok", size)})
		runtime.ReadMemStats(&after)

		wantSuccess(t, p.Result, "ok")
		allocated := after.TotalAlloc - before.TotalAlloc
		if allocated > 16<<20 {
			t.Errorf("a line of %d bytes allocated %d", size, allocated)
		}
		update := p.entries(t)[2]
		if update.Status != "completed" || len(update.Output) > 65<<10 ||
			!strings.Contains(update.Output, "bytes are left out") {
			t.Errorf("the update has status %q and %d bytes of output", update.Status, len(update.Output))
		}
	}
}

func TestHugePermissionRequest_IsStillAnswered(t *testing.T) {
	p := play(t, acp.Turn{Prompt: fmt.Sprintf("huge-ask %d", 20<<20), Ask: always(acp.Allow, "")})
	wantSuccess(t, p.Result, "denied")
	want := "[permission denied (it is over 256 KiB, which is too large to show whole)] huge edit path: huge.txt\n"
	if !strings.Contains(p.log.String(), want) {
		t.Errorf("log = %q, want it to have %q", p.log.String(), want)
	}
}

func TestHugeResponse_StillEndsTheTurn(t *testing.T) {
	response := `{"result":{"_meta":{"x":"` + strings.Repeat("x", 20<<20) +
		`"},"stopReason":"end_turn"},"id":$ID,"jsonrpc":"2.0"}`
	p := run(t.Context(), attach(t, canned(idles, initialized, opened, saysDone+response), acp.Turn{}))
	wantSuccess(t, p.Result, "done")
}
