package web

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// The kinds of work in a form. Only a job that has one of the last two already is offered it.
const (
	workCommand = "command"
	workAgent   = "agent"
	workEvent   = "event"
	workOther   = "other" // a flow file or a digest, which the form leaves as it is
)

// An agent is chosen by one of these and its name, as a built-in and a coding agent may share a name.
const codingPrefix, builtinPrefix = "acp:", "builtin:"

// The values of a setting that is on or off. An empty one leaves the choice to the project and the config.
const switchOn, switchOff = "on", "off"

// workForm has the fields that the forms for a task and for a job share.
type workForm struct {
	kind string
	// text is the command, the prompt or the system event.
	text           string
	agent, approve string
	dir, check     string
	worktree       string
	sandbox        string
	queue, timeout string
}

// cleaned undoes what a browser and a paste do to a text: CRLF line ends, and spaces around it.
func cleaned(text string) string {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
}

// readWorkForm leaves out the fields that are hidden for the chosen kind of work.
func readWorkForm(form url.Values) workForm {
	field := func(name string) string { return cleaned(form.Get(name)) }
	f := workForm{kind: field("kind")}
	switch f.kind {
	case workOther:
		return f
	case workEvent:
		f.text = field("event")
		return f
	case workAgent:
		f.text, f.agent = field("prompt"), field("agent")
	default:
		f.kind, f.text = workCommand, field("command")
	}
	if f.codingAgent() != "" {
		f.approve = field("approve")
	}
	f.dir, f.check, f.queue, f.timeout = field("cwd"), field("check"), field("queue"), field("timeout")
	f.worktree, f.sandbox = field("worktree"), field("sandbox")
	return f
}

func (f workForm) agentAfter(prefix string) string {
	name, found := strings.CutPrefix(f.agent, prefix)
	return when(found, name)
}

func (f workForm) codingAgent() string  { return f.agentAfter(codingPrefix) }
func (f workForm) builtinAgent() string { return f.agentAfter(builtinPrefix) }

// textFor is the form's text if that is for a kind of work. Each kind has a box of its own.
func (f workForm) textFor(kind string) string { return when(f.kind == kind, f.text) }

func (f workForm) checkText() error {
	switch {
	case f.text != "" || f.kind == workOther:
		return nil
	case f.kind == workCommand:
		return invalid("the command is empty; type what should run")
	}
	return invalid("the text for the agent is empty; say what it should do")
}

// directory returns the absolute path of a directory that exists, or "" if none was given.
func (f workForm) directory() (string, error) {
	if f.dir == "" {
		return "", nil
	}
	shown := plain.Fit(f.dir, 200)
	if !filepath.IsAbs(f.dir) && f.dir != "~" && !strings.HasPrefix(f.dir, "~/") {
		return "", invalid("the directory " + shown + " is relative; give a path that starts with / or ~/")
	}
	dir, err := home.Abs(f.dir)
	if err != nil {
		return "", invalid("the directory " + shown + " cannot be used: " + err.Error())
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", invalid("the gateway's machine has no directory " + shown + "; correct the path, or make it")
	}
	return dir, nil
}

// timeLimit is zero if none was given.
func (f workForm) timeLimit() (time.Duration, error) {
	if f.timeout == "" {
		return 0, nil
	}
	limit, err := config.ParseDuration(f.timeout)
	if err != nil {
		return 0, invalid("time limit: " + err.Error())
	}
	return limit, nil
}

// errNoDirectory stands where the command line would take the caller's directory. Other work gets the home
// directory, but a coding agent may edit all of its own unasked.
var errNoDirectory = invalid("a coding agent may edit the directory that it works in, so name one")

func switchValue(text string) *bool {
	if text == "" {
		return nil
	}
	return new(text != switchOff)
}

func switchText(value *bool) string {
	switch {
	case value == nil:
		return ""
	case *value:
		return switchOn
	}
	return switchOff
}

// workDefaults says what each field means while it is empty. The page has them for a command, for each agent and for
// each project, and shows those of the chosen ones.
type workDefaults struct {
	Dir      string `json:"cwd,omitempty"`
	Check    string `json:"check,omitempty"`
	Worktree string `json:"worktree,omitempty"`
	Sandbox  string `json:"sandbox,omitempty"`
	Approve  string `json:"approve,omitempty"`
	Timeout  string `json:"timeout,omitempty"`
}

// agentOption is an agent in a form's list.
type agentOption struct {
	value, label string
	defaults     workDefaults
}

// workFields is all that the shared fields show.
type workFields struct {
	workForm
	commandDefaults workDefaults
	agents          []agentOption
	queues, dirs    []string
}

// fieldsFor offers what a form already has too, even if the config no longer does, so that saving keeps it.
func fieldsFor(f workForm, choices service.WorkChoices, agentTimeout time.Duration) workFields {
	fields := workFields{workForm: f, queues: choices.Queues, dirs: choices.RecentDirs}
	fields.commandDefaults = workDefaults{
		Dir: "~", Check: "None", Worktree: switchOff, Sandbox: switchText(&choices.SandboxByDefault), Timeout: "None",
	}
	for _, agent := range choices.Agents {
		option := agentOption{defaults: fields.commandDefaults}
		option.defaults.Sandbox, option.defaults.Timeout = switchText(&agent.IsConfined), exactDuration(agentTimeout)
		if agent.IsCoding {
			option.value, option.label = codingPrefix+agent.Name, agent.Name+when(!agent.IsReady, " (not installed)")
			option.defaults.Dir, option.defaults.Approve = "~/path/to/the/work", "ask me; allow all in a sandbox"
			option.defaults.Worktree = cmp.Or(when(choices.WorktreeByDefault, "on in git"), switchOff)
		} else {
			option.value = builtinPrefix + agent.Name
			option.label = agent.Name + " (built in" + when(!agent.IsReady, ", no model") + ")"
			option.defaults.Dir = "Its workspace"
		}
		if fields.agent == "" && agent.IsReady || strings.EqualFold(f.agent, option.value) {
			fields.agent = option.value
		}
		fields.agents = append(fields.agents, option)
	}
	isChosen := func(o agentOption) bool { return o.value == fields.agent }
	if f.agent != "" && !slices.ContainsFunc(fields.agents, isChosen) {
		label := cmp.Or(f.codingAgent(), f.builtinAgent()) + " (not in the config)"
		fields.agents = append(fields.agents, agentOption{value: f.agent, label: label})
	}
	if f.queue != "" && !slices.Contains(fields.queues, f.queue) {
		fields.queues = append(fields.queues, f.queue)
	}
	return fields
}

// exactDuration is as short as plain.Duration, where that rounds nothing away.
func exactDuration(d time.Duration) string {
	short := plain.Duration(d)
	parsed, _ := config.ParseDuration(short)
	if parsed == d {
		return short
	}
	return d.String()
}

func approvalWords(policy task.ApprovalPolicy) string {
	return map[task.ApprovalPolicy]string{
		task.ApproveAsk: "ask me", task.ApproveAll: "allow all", task.ApproveNone: "deny all",
	}[policy]
}
