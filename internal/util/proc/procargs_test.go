package proc

import (
	"encoding/binary"
	"slices"
	"testing"
)

func TestTheEnvironmentIsPickedOutOfMacOSsArguments(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arguments uint32
		rest      string
		want      []string
	}{
		"whole": {
			2, "/bin/x\x00\x00\x00x\x00ARG=1\x00A=1\x00B=\x00\x00\x00ptr_munge=\x00", []string{"A=1", "B="},
		},
		"an empty argument": {3, "/bin/x\x00x\x00\x00y\x00A=1\x00", []string{"A=1"}},
		"hidden":            {2, "/bin/sh\x00sh\x00ARG=1\x00", nil},
		"cut short":         {9, "/bin/sh\x00sh", nil},
	} {
		data := append(binary.NativeEndian.AppendUint32(nil, c.arguments), c.rest...)
		got := environInProcargs(data)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	got := environInProcargs(nil)
	if got != nil {
		t.Errorf("no data gave %q", got)
	}
}
