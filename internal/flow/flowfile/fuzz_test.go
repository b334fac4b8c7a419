package flowfile_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/pelletier/go-toml/v2"

	"github.com/errand-run/errand/internal/flow/flowfile"
)

func FuzzParse(f *testing.F) {
	for _, text := range []string{
		"goal = 'g'\n[[step]]\nid = 'b'\nneeds = ['a', ' a']\nwhen = 'Always'\nrun = '''\r\nmake\r\n'''\n" +
			"timeout = '1h'\nretry = 2\n[[step]]\nid = 'a'\napprove = 'Go?'",
		"step = [\n{id = 'a', acp = 'x', prompt = 'p', approve = 'ALL'},\n{id = 'b', needs = ['a'], agent = 'main', " +
			"prompt = 'p', cwd = '..'}]",
		"[step]\nid = 'a'\nrun = 'true'",
		"step.id = 'a'\nstep.run = ' '",
		"[params]\nA = 1.10\nB = {required = true}\n[params.C]\ndefault = 'c'\ndescription = 'd'\n" +
			"[[step]]\nid = 'a'\neach = ['x', 2]\nrun = 'true'\n[step.env]\ncheck = true\n" +
			"[[step]]\nid = 'z'\nwhen = 'finally'\nrun = 'true'\nenv = {}",
		"params.A = {}\nstep = [{id = 'a', each = ['x y', 'z'], run = 'true'}, {id = 'b', needs = ['a'], run = 'x'}]",
		"step.id = 'a'\nstep.approve = 'Go?'\nstep.retry = 1",
		"[[step]]\nid = 'a'\nrun = 'true'\n[step.timeout]\nDuration = -5",
		"[[step]]\nid = 'a'\nrun = 'true'\ntimeout.duration = 5",
		"step = {id = 'a', run = 'true', check = ''}",
		"[[step]]\nid = 'a'\nrun = 'true'\n[step.timeout]\n[[step]]\nid = 'b'\napprove = 'Go?'\nretry = 1",
		"[[step]]\nid = 'a'\nrun = 'true'\ntimeout = {Duration = -5}",
		"[[step]]\nid = 'a'\nrun = 'true'\n[[STEP]]\nID = 'b'\nrun = 'true'\nRUN = 'false'",
		"[[step]]\nid = 'a'\nneeds = ['a']\nrun = 'true'",
	} {
		f.Add(text)
	}
	located := regexp.MustCompile(`^f\.toml(?: line (\d+))?: `)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := flowfile.Parse("f.toml", text)
		if err != nil {
			where := located.FindStringSubmatch(err.Error())
			if where == nil {
				t.Fatalf("the error does not name the file: %v", err)
			}
			line, _ := strconv.Atoi(where[1])
			if line > strings.Count(text, "\n")+1 {
				t.Errorf("the error is past the end: %v", err)
			}
			return
		}
		checkRunnable(t, file)
		again, err := flowfile.Parse("f.toml", write(t, file))
		if err != nil {
			t.Fatalf("written out again, it is refused: %v", err)
		}
		diff := cmp.Diff(file, again, cmpopts.IgnoreUnexported(flowfile.File{}),
			cmpopts.IgnoreFields(flowfile.StepSpec{}, "Item"), cmpopts.EquateEmpty())
		if diff != "" {
			t.Errorf("written out again, it differs:\n%s", diff)
		}
	})
}

// checkRunnable checks what the ledger takes for granted when it admits the steps.
func checkRunnable(t *testing.T, file *flowfile.File) {
	earlier, variables := map[string]bool{}, map[string]bool{}
	shellName := regexp.MustCompile(`^ERRAND_RESULT_[A-Z0-9_]{1,64}$`)
	for _, s := range file.Steps {
		for _, need := range s.Needs {
			if !earlier[need] {
				t.Errorf("step %s comes before %q, which it needs", s.ID, need)
			}
		}
		variable := flowfile.ResultVariable(s.ID)
		if !shellName.MatchString(variable) || variables[variable] {
			t.Errorf("step %s has the variable %q", s.ID, variable)
		}
		earlier[s.ID], variables[variable] = true, true
		if s.Run != "" && s.Prompt != "" || strings.TrimSpace(s.Run+s.Prompt+s.Approve) == "" || s.Retry < 0 ||
			s.Timeout.Duration < 0 {
			t.Errorf("the step %+v was accepted", s)
		}
	}
	n := len(file.Steps)
	if n == 0 || n > flowfile.MaxSteps {
		t.Errorf("it has %d steps", n)
	}
}

// write returns a file that says the same in the plainest way.
func write(t *testing.T, file *flowfile.File) string {
	var steps []map[string]any
	for _, s := range file.Steps {
		step := map[string]any{"needs": s.Needs}
		for key, value := range map[string]string{
			"id": s.ID, "when": string(s.When), "run": s.Run, "acp": s.ACP, "agent": s.Agent, "prompt": s.Prompt,
			"approve": s.Approve, "cwd": s.Dir, "check": s.Check,
		} {
			if value != "" {
				step[key] = value
			}
		}
		if s.Env != nil {
			step["env"] = s.Env
		}
		if s.Retry != 0 {
			step["retry"] = s.Retry
		}
		if s.Timeout.Duration != 0 {
			step["timeout"] = s.Timeout.String()
		}
		steps = append(steps, step)
	}
	text, err := toml.Marshal(map[string]any{"goal": file.Goal, "params": file.Params, "step": steps})
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func FuzzParams(f *testing.F) {
	for _, seed := range [][2]string{
		{"NAME", "a=b\n$(c)"}, {"NAME", " "}, {"PATH", "/x"}, {"LD_PRELOAD", "x"}, {"a=b", "c"}, {"N", "\x00"},
		{"ERRAND_TOKEN", "x"}, {"N", "\xff"},
	} {
		f.Add(seed[0], seed[1])
	}
	shellName := regexp.MustCompile(`^[A-Za-z_]\w{0,63}$`)
	forbidden := regexp.MustCompile(`^(PATH|HOME|ENV|IFS|(LD|BASH|ERRAND)_.*)$`)
	f.Fuzz(func(t *testing.T, name, value string) {
		text, _ := toml.Marshal(map[string]any{ // Parse refuses what comes of a name that TOML cannot hold.
			"params": map[string]any{name: map[string]bool{"required": true}},
			"step":   []map[string]string{{"id": "a", "run": "true"}},
		})
		file, err := flowfile.Parse("f.toml", string(text))
		if err != nil {
			return
		}
		if !shellName.MatchString(name) || forbidden.MatchString(name) {
			t.Errorf("the name %q is accepted", name)
		}
		if _, err := file.AllParams(nil); err == nil {
			t.Error("it runs without the required parameter")
		}
		if _, err := file.AllParams(map[string]string{name: value, name + "2": value}); err == nil {
			t.Error("it takes a parameter that it does not declare")
		}
		values, err := file.AllParams(map[string]string{name: value})
		isUsable := strings.TrimSpace(value) != "" && utf8.ValidString(value) && !strings.Contains(value, "\x00") &&
			len(name+"="+value) <= 64<<10
		if isUsable != (err == nil) || isUsable && values[name] != value {
			t.Errorf("it gives %q, %v", values, err)
		}
	})
}
