package rundir_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/task"
)

func newAttempt(t *testing.T) rundir.Dir {
	dir := rundir.Of(t.TempDir(), "task").Attempt(1)
	must(t, os.MkdirAll(string(dir), 0o700))
	return dir
}

func put(t *testing.T, dir rundir.Dir, name string, content []byte) {
	must(t, os.WriteFile(filepath.Join(string(dir), name), content, 0o600))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Whatever a power cut or another version leaves in a record, work that began never reads
// as unstarted, and only a whole record of an end reads as an outcome.
func FuzzRecords(f *testing.F) {
	for _, record := range []string{
		`{"format":1,"status":"failed","endedAt":1798232172857,"exitCode":3,"cause":"exit 3","last":{"progress":"p",` +
			`"approvals":[{"approvalId":"1.1"}]}}`,
		`{"format":1,"bootId":"b","shim":{"pid":7,"start":9}}` + "\n" + `{"child":{"pid":8,"start":9}}` + "\n" +
			`{"chi`,
		`{"format":1,"taskId":"t","argv":["sh"],"cwd":"/","logLimit":4096,"agent":{"prompt":"p",` +
			`"session":{"dir":"/s"}}}`,
		`{"format":2,"status":"succeeded"}`, `{"format":1,"status":"running"}`, `{"format":1,"status":"succeeded"}x`,
		"null", "\x00\x00\x00", "",
	} {
		f.Add([]byte(record), uint8(len(record)/2))
	}
	f.Fuzz(func(t *testing.T, record []byte, torn uint8) {
		dir := newAttempt(t)
		for _, name := range []string{"started", "exit.json", "status.json", "spec.json"} {
			put(t, dir, name, record)
		}
		explained := func(what string, err error) {
			if err != nil && !errors.Is(err, rundir.ErrDamaged) && !errors.Is(err, rundir.ErrNewer) {
				t.Errorf("%s is neither damaged nor newer: %v", what, err)
			}
		}
		started, err := dir.Started()
		explained("the marker", err)
		if started == nil {
			t.Error("the work would be started again")
		}
		_, err = dir.Status()
		explained("the status", err)
		_, err = dir.Spec()
		explained("the spec", err)

		exit, err := dir.Exit()
		explained("the exit record", err)
		if err != nil {
			return
		}
		if exit == nil || !exit.Status.Terminal() || exit.Format > rundir.Format {
			t.Fatalf("the exit record is %+v", exit)
		}
		whole := strings.TrimSpace(string(record))
		put(t, dir, "exit.json", []byte(whole[:int(torn)%len(whole)]))
		if part, err := dir.Exit(); !errors.Is(err, rundir.ErrDamaged) {
			t.Errorf("a part of the record reads as %+v, %v", part, err)
		}
	})
}

// A command, its directory and its environment are bytes, and need not be text.
func FuzzRequest(f *testing.F) {
	for _, words := range []string{
		"sh\x00-c\x00echo \"$HOME\"", "\xff\xfe\x00\x00A=b\nc", "\uFFFD\x00<&>\u2028", `{"base64":"AA=="}`,
		"\xed\xa0\x80",
	} {
		f.Add(words)
	}
	f.Fuzz(func(t *testing.T, joined string) {
		dir, words := newAttempt(t), strings.Split(joined, "\x00")
		spec := rundir.Spec{Format: rundir.Format, Argv: task.OSStrings(words), Dir: task.OSString(words[0])}
		must(t, dir.WriteSpec(spec))
		if got, err := dir.Spec(); err != nil || !reflect.DeepEqual(got, spec) {
			t.Errorf("the spec is read back as %+v, %v", got, err)
		}

		env := slices.DeleteFunc(slices.Clone(words), func(entry string) bool { return entry == "" })
		private := &rundir.Private{Request: task.Request{Command: spec.Argv, Dir: spec.Dir}, Secrets: spec.Argv}
		must(t, dir.Task().Create(env, private))
		if got, err := dir.Task().Env(); err != nil || !slices.Equal(got, env) {
			t.Errorf("the environment is read back as %q, %v", got, err)
		}
		if got, err := dir.Task().Private(); err != nil || !reflect.DeepEqual(got, private) {
			t.Errorf("the private parts are read back as %+v, %v", got, err)
		}
	})
}
