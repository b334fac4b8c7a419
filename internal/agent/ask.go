package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// maxGarbled is how many replies in a row may be neither an answer nor a tool call before the turn fails.
const maxGarbled = 3

// chatModel is one of the models that a turn can ask.
type chatModel struct {
	*model.Client
	provider config.Provider
	name     string
	// maxTokens bounds the tokens of a request's messages, once the server has found one too long.
	maxTokens int
	// context is the size that the server has shown its context to have, or zero.
	context int
}

// answer is a reply, and the model that gave it.
type answer struct {
	model.Reply
	from *chatModel
}

// ask gets the next reply from the agent's model or a fallback, and the step that would store it.
func (t *turn) ask(ctx context.Context) (model.Reply, session.TurnUpdate, error) {
	got, err := t.askUntilAvailable(ctx)
	if err != nil {
		return model.Reply{}, session.TurnUpdate{}, err
	}
	t.steps++
	secrets := t.secrets()
	message := task.Message{
		Role:  task.RoleAssistant,
		Text:  secrets.Hide(got.Text),
		Model: got.from.Name(),
		// A mask breaks the signature of the thinking that it is in. The client then does without that.
		Reasoning: secrets.Hide(got.Reasoning.Encode()),
	}
	for _, c := range got.Calls {
		c.Arguments = secrets.Hide(c.Arguments)
		message.Calls = append(message.Calls, task.ToolCall(c))
	}
	step := t.usageStep(got.from, got.Usage)
	step.Messages, step.Model, step.Usage.Steps = []task.Message{message}, message.Model, 1
	if len(message.Calls) > 0 {
		step.Progress = t.oneLine("using " + message.Calls[0].Name)
	}
	return got.Reply, step, nil
}

// usageStep returns a step that counts a model's tokens and their cost.
func (t *turn) usageStep(m *chatModel, used model.Usage) session.TurnUpdate {
	cost, known := m.provider.Cost(m.name, used)
	return session.TurnUpdate{
		Day: t.agent.Day(t.Ledger.Now().Time()),
		Usage: task.Usage{
			InputTokens:      used.Input,
			OutputTokens:     used.Output,
			CacheReadTokens:  used.CacheRead,
			CacheWriteTokens: used.CacheWrite,
			Cost:             cost,
			CostUnknown:      !known,
		},
	}
}

// reject deals with a reply that is not Finished. It returns why the turn fails, or nil to ask again.
func (t *turn) reject(reply model.Reply) error {
	switch reply.Stop {
	case model.Refused:
		return errors.New(describe.Join("the model refused", plain.Fit(reply.Text, 200)))
	case model.CutOff:
		if t.agent.MaxOutputTokens > 0 {
			return fmt.Errorf("the model's reply was cut off at its length limit; "+
				"raise max_output_tokens under [agents.%s], or ask for less at once", t.agent.ID)
		}
		return errors.New("the model's reply was cut off at its length limit; ask for less at once")
	case model.Garbled:
		t.garbled, t.flaw = t.garbled+1, reply.Flaw
		if t.garbled < maxGarbled {
			return nil
		}
		return fmt.Errorf("the model's reply could not be used %d times in a row, and the last was %s; "+
			"use a model that can call tools, and check that its server is set up for that", t.garbled, reply.Flaw)
	}
	return fmt.Errorf("the model's reply has %s, which errand does not understand, so it is not taken as an answer",
		reply.Flaw)
}

// chatModel returns the model that "provider/model" names. The turn keeps it, with what its client has
// learnt of the server, until its provider's settings change.
func (t *turn) chatModel(settings *config.Config, ref string) (*chatModel, error) {
	provider, name, err := settings.ChatModel(config.Agent{ID: t.agent.ID, Model: ref})
	if err != nil {
		return nil, err
	}
	server := settings.Server(provider)
	m := t.models[ref]
	if m == nil || m.Provider() != server {
		m = &chatModel{Client: model.NewClient(server, name), name: name}
		t.mu.Lock()
		m.context = t.contexts[m.Name()]
		t.mu.Unlock()
		t.models[ref] = m
	}
	m.provider = provider
	return m, nil
}

// askModel asks one model once, with as much of the history as its context turns out to hold.
func (t *turn) askModel(ctx context.Context, m *chatModel, effort string) (model.Reply, error) {
	request := model.Request{
		System:    t.instructions(),
		Tools:     t.offeredTools(),
		Effort:    effort,
		MaxOutput: t.agent.MaxOutputTokens,
		OnText: func(piece string) {
			t.draft.add(piece)
			t.Ledger.Wake(session.Topic(t.key))
		},
	}
	if err := t.makeRoom(ctx, m, t.room(m, request)); err != nil {
		return model.Reply{}, err
	}
	messages := t.fit(t.room(m, request))
	for {
		request.Messages = slices.Concat(t.withImages(messages), t.correction())
		reply, err := m.Complete(ctx, request)
		t.draft.reset()
		if reply.Usage != (model.Usage{}) {
			t.noteContext(m)
		}
		if err != nil && reply.Usage != (model.Usage{}) {
			if err := t.store(t.usageStep(m, reply.Usage)); err != nil {
				return reply, err
			}
		}
		if !errors.Is(err, model.ErrContextFull) {
			return reply, err
		}
		// If the server has shown how much it holds, send that. Otherwise halve what can be left out.
		sent, least := countTokens(messages), countTokens(t.fit(0))
		if sent-least <= sent/10 {
			return reply, fmt.Errorf("the job does not fit, even with all else left out: %w", err)
		}
		if t.room(m, request) >= sent {
			m.maxTokens = (sent + least) / 2
		}
		if err := t.makeRoom(ctx, m, t.room(m, request)); err != nil {
			return reply, err
		}
		messages = t.fit(t.room(m, request))
		if countTokens(messages) >= sent {
			return reply, err
		}
	}
}

// noteContext keeps what a reply has shown of the model's context, for this turn and the next.
func (t *turn) noteContext(m *chatModel) {
	m.context = m.ContextTokens()
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.context == 0 {
		delete(t.contexts, m.Name())
	} else {
		t.contexts[m.Name()] = m.context
	}
}

// room returns how many tokens a request has left for its messages. A part of the context is kept for the reply.
func (t *turn) room(m *chatModel, r model.Request) int {
	tokens := t.agent.ContextTokens
	if m.context > 0 {
		tokens = min(tokens, m.context)
	}
	room := tokens*7/8 - model.RequestTokens(model.Request{System: r.System, Tools: r.Tools})
	if m.maxTokens > 0 {
		return min(room, m.maxTokens)
	}
	return room
}

// correction returns what to tell a model whose last reply was garbled. Neither is in the transcript.
func (t *turn) correction() []model.Message {
	if t.garbled == 0 {
		return nil
	}
	text := "System: Your last reply was dropped, and nothing in it was run: it was " + t.flaw +
		". Call a tool through the tool interface, or give your answer as plain text."
	return []model.Message{{Role: model.User, Text: text}}
}
