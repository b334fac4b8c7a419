package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/task"
)

// maxUpload is above what any of the services takes from a bot.
const maxUpload = 128 << 20

// Send implements channel.Sender.
func (h *Hub) Send(ctx context.Context, m channel.Message) error {
	a, err := h.Config().Account(m.Origin.Channel, m.Origin.AccountID)
	if err != nil || a.ID != m.Origin.AccountID {
		// Another bot would be another sender, in what may be another conversation.
		return &channel.Failure{
			Cause: fmt.Sprintf("errand.toml no longer has the %s account that this was to go through",
				m.Origin.Channel),
			Permanent: true,
		}
	}
	conn, err := h.connect(a)
	if err != nil {
		return &channel.Failure{Cause: err.Error(), Hold: true}
	}
	to := chat.Address{To: m.Origin.To, Thread: m.Origin.Thread()}
	var service chat.Service = conn
	if m.Form == channel.Notice && m.Record != nil {
		service = recordingPosts{Service: conn, record: m.Record, open: &h.posts, account: a.Section()}
	}
	if m.IsProgress() {
		return showProgress(ctx, service, to, m)
	}
	steps := planSteps(service, to, m)
	for i := m.PartsSent; i < len(steps); i++ {
		if err := steps[i](ctx, fmt.Sprintf("%s_%d", m.ID, i)); err != nil {
			return err
		}
		if i+1 < len(steps) && m.Record != nil {
			if err := m.Record.Parts(i + 1); err != nil {
				return err
			}
		}
	}
	return nil
}

// recordingPosts records the id of each message that it posts, so that a reply to one leads to its task.
type recordingPosts struct {
	chat.Service
	record  channel.Record
	open    *openPosts
	account string
}

func (s recordingPosts) Post(ctx context.Context, to chat.Address, p chat.Post) (string, error) {
	end := s.open.begin(s.account)
	defer end()
	id, err := s.Service.Post(ctx, to, p)
	if err != nil {
		return "", err
	}
	return id, s.record.Posted(id)
}

// sendStep sends one of a notice's messages. key is the same on every try at it.
type sendStep func(ctx context.Context, key string) error

// planSteps splits a message into posts and uploads. It gives the same steps on every attempt, so
// that a retry can skip those that have been sent.
func planSteps(s chat.Service, to chat.Address, m channel.Message) []sendStep {
	text, whole := compose(slices.Concat(passagesOf(m), howToAnswer(m), shownCommit(m)))
	isRequest := m.Type == channel.TypeApproval
	var answers []chat.Button
	if isRequest {
		answers = buttons(m.Task)
	} else if awaitsReview(m) {
		answers = reviewButtons(m.Task)
	}
	readWhole := func() ([]byte, error) { return whole, nil }

	var steps []sendStep
	switch {
	case whole == nil:
		steps = posts(s, to, text, answers)
	case isRequest: // The buttons come only once the whole request has arrived.
		question, _ := compose(append([]passage{{text: "Read the attached request first."}}, howToAnswer(m)...))
		steps = append(posts(s, to, text, nil), attach(s, to, "request.txt", 0, readWhole))
		steps = append(steps, posts(s, to, question, answers)...)
	default:
		steps = append(posts(s, to, text, nil), attach(s, to, "result.md", len(m.Files), readWhole))
		if answers != nil {
			commit, _ := compose(shownCommit(m))
			steps = append(steps, posts(s, to, commit, answers)...)
		}
	}
	for i, path := range m.Files {
		steps = append(steps,
			attach(s, to, filepath.Base(path), len(m.Files)-i-1, func() ([]byte, error) {
				return readAttachment(path)
			}))
	}
	return steps
}

// posts returns the steps that post Markdown, with any buttons under its last part.
func posts(s chat.Service, to chat.Address, markdown string, buttons []chat.Button) []sendStep {
	var steps []sendStep
	parts := s.Render(markdown)
	for i, part := range parts {
		post := chat.Post{Part: part}
		if i == len(parts)-1 {
			post.Buttons = buttons
		}
		steps = append(steps, func(ctx context.Context, key string) error {
			post.Key = key
			_, err := s.Post(ctx, to, post)
			return err
		})
	}
	return steps
}

// attach is the step that uploads a file, with so many more behind it. If the file is
// refused the chat is told, since the text may have promised it.
func attach(s chat.Service, to chat.Address, name string, more int, read func() ([]byte, error)) sendStep {
	return func(ctx context.Context, key string) error {
		data, err := read()
		if err == nil {
			err = s.Upload(ctx, to, chat.File{Name: name, Data: data, Key: key})
		}
		if isPermanent(err) {
			what := name
			if more > 0 {
				what += fmt.Sprintf(" and %d more", more)
			}
			// The refusal is recorded on the task, so an error of this post can be ignored.
			_, _ = s.Post(ctx, to, chat.Post{
				Part: s.Render(literal(what + " could not be attached: " + err.Error()))[0],
				Key:  key + "_refused",
			})
		}
		return err
	}
}

func isPermanent(err error) bool {
	failure, ok := errors.AsType[*channel.Failure](err)
	return ok && failure.Permanent
}

// readAttachment keeps the file's directory out of its error, which a chat gets to see.
func readAttachment(path string) ([]byte, error) {
	name := filepath.Base(path)
	var data []byte
	f, err := sandbox.Open(path)
	if err == nil {
		defer f.Close()
		if info, err := f.Stat(); err == nil && (info.Size() > maxUpload || !info.Mode().IsRegular()) {
			return nil, &channel.Failure{
				Cause:     fmt.Sprintf("%s is not a file of at most %d MiB", name, maxUpload>>20),
				Permanent: true,
			}
		}
		data, err = io.ReadAll(io.LimitReader(f, maxUpload))
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, &channel.Failure{Cause: fmt.Sprintf("%s cannot be read: %v", name, cause.Err), Permanent: true}
	}
	return data, err
}

// showProgress keeps one message up to date with an active task.
func showProgress(ctx context.Context, s chat.Service, to chat.Address, m channel.Message) error {
	part := s.Render(literal(describe.Notice(m.Task)))[0] // A notice is short, and never blank.
	id, err := m.Record.StatusMessage()
	if err != nil {
		return err
	}
	if id != "" {
		err = s.Edit(ctx, to, id, part)
	}
	// A person may have deleted the message.
	if id == "" || isPermanent(err) {
		id, err = s.Post(ctx, to, chat.Post{Part: part, Key: m.ID})
	}
	if err != nil && !isPermanent(err) {
		return err
	}
	// The time is recorded after a refusal too. Otherwise each line of output would cause another try.
	return cmp.Or(err, m.Record.SetStatusMessage(id))
}

// howToAnswer names the commands that answer a permission request, and no later one.
func howToAnswer(m channel.Message) []passage {
	if m.Type != channel.TypeApproval {
		return nil
	}
	request := m.Task.ID.Short() + " " + m.Task.ApprovalID
	return []passage{{text: "Press a button, or write /approve " + request + " or /deny " + request}}
}

func buttons(t task.Task) []chat.Button {
	request := " " + string(t.ID) + " " + t.ApprovalID
	return []chat.Button{{Label: "Approve", Data: "y" + request}, {Label: "Deny", Data: "n" + request}}
}

func readButton(data string) (Decision, bool) {
	fields := strings.Fields(data)
	if len(fields) != 3 || fields[0] != "y" && fields[0] != "n" {
		return Decision{}, false
	}
	d := Decision{Task: task.ID(fields[1]), Answer: task.Approval{ID: fields[2], Decision: task.Denied}}
	if fields[0] == "y" {
		d.Answer.Decision = task.Approved
	}
	return d, true
}
