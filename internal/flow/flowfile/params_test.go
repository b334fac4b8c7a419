package flowfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/errand-run/errand/internal/flow/flowfile"
)

func mustParse(t *testing.T, text string) *flowfile.File {
	t.Helper()
	file, err := flowfile.Parse("f.toml", text)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestParametersTakeTheirDefaultsAsWritten(t *testing.T) {
	file := mustParse(t, `
		[params]
		TAG = { required = true, description = "What to release" }
		GO = 1.10
		DRY = true
		JOBS = { default = 4 }
		NOTE = { required = false }
		TARGET = "staging"

		[[step]]
		id = "a"
		run = "true"`)
	got, err := file.AllParams(map[string]string{"TAG": "v1", "TARGET": ""})
	want := map[string]string{"TAG": "v1", "GO": "1.10", "DRY": "true", "JOBS": "4", "NOTE": "", "TARGET": ""}
	diff := cmp.Diff(want, got)
	if err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	for want, given := range map[string]map[string]string{
		"requires a value for TAG; give --param TAG=VALUE": nil,
		`no parameter "tag"; it has DRY, GO`:               {"tag": "v1"},
		"its value is empty":                               {"TAG": " "},
		"no NUL byte":                                      {"TAG": "a\x00"},
		"64 KiB":                                           {"TAG": strings.Repeat("x", 64<<10)},
	} {
		if _, err := file.AllParams(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEachMakesAStepForEachItem(t *testing.T) {
	file := mustParse(t, `step = [
		{id = "tidy", when = "finally", run = "true"},
		{id = "build", each = ["linux", 386], run = "true"},
		{id = "copy", each = ["a b", "c"], needs = ["build-linux"], run = "true"},
		{id = "case", each = ["x", "X"], run = "true"},
		{id = "ship", needs = ["build", "build-386"], run = "true"}]`)
	var got []string
	for _, s := range file.Steps {
		got = append(got, fmt.Sprintf("%s %q %s", s.ID, s.Item, s.Needs))
	}
	diff := cmp.Diff([]string{
		`build-linux "linux" []`, `build-386 "386" []`, `copy-1 "a b" [build-linux]`, `copy-2 "c" [build-linux]`,
		`case-1 "x" []`, `case-2 "X" []`, `ship "" [build-linux build-386]`,
		`tidy "" [build-linux build-386 copy-1 copy-2 case-1 case-2 ship]`,
	}, got)
	if diff != "" {
		t.Error(diff)
	}
}

func TestTheLimitsCountEachItem(t *testing.T) {
	items := func(n int) (list string) {
		for i := range n {
			list += fmt.Sprint(i, ",")
		}
		return list
	}
	const text = "step = [{id = 'a', run = 'x', each = [%[1]s]}, {id = 'b', run = 'x', needs = ['a'], each = [%[1]s]}]"
	mustParse(t, fmt.Sprintf(text, items(100)))
	for n, want := range map[int]string{101: "at most 10000 needs", 251: "at most 500 steps"} {
		_, err := flowfile.Parse("f.toml", fmt.Sprintf(text, items(n)))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
