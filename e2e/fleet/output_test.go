package fleet_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestAReaderOnAnotherNodeGetsEveryByte(t *testing.T) {
	f := newFleet(t)
	const limits = "[tasks]\nlog_limit = '256KiB'\nlog_copy_limit = '16KiB'"
	a, b := f.start("a", limits), f.start("b", limits)
	const secret = "correct-horse-battery"
	waiter := a.Command("run", "--wait", "--on", "b", "--env", "API_TOKEN="+secret, "--",
		`echo x >> began; echo "$API_TOKEN"; echo warning >&2; seq 200000; echo "$API_TOKEN"`)
	var stderr bytes.Buffer
	waiter.Stderr = &stderr
	pipe, err := waiter.StdoutPipe()
	must(t, errors.Join(err, waiter.Start()))

	f.awaitLines("began", 1)
	for _, n := range []node{a, b} {
		n.KillGateway()
		n.Run("gateway", "start")
	}
	rig.Lacks(t, a.Stored(), secret)
	output, err := io.ReadAll(pipe)
	must(t, errors.Join(err, waiter.Wait()))

	var want strings.Builder
	fmt.Fprintln(&want, secret)
	for i := range 200000 {
		fmt.Fprintln(&want, i+1)
	}
	fmt.Fprintln(&want, secret)
	rig.Same(t, "standard output is whole", string(output) == want.String(), true)
	rig.Has(t, stderr.String(), "warning\n")
	rig.Lacks(t, a.Stored(), "<stream>relay</stream>")
}
