package acp

import "github.com/errand-run/errand/task"

// Conversation is what must outlast an agent's process for another to go on with its session.
// Agents bring a session back with the mode and model of its last turn, but each turn is to
// get its own settings, so the agent's defaults are remembered here.
type Conversation struct {
	ID string `json:"sessionId"`
	// Defaults are what the agent chose by itself, from the user's settings.
	Defaults Choices `json:"defaults,omitzero"`
	// Last has the mode that the last turn ended in, and the model and effort if it named them.
	Last Choices `json:"last,omitzero"`
	// Cost is what the agent last gave as the cost of the whole session, in US dollars.
	Cost float64 `json:"cost,omitempty"`
	// TaskID is the last task whose prompt the agent has had.
	TaskID task.ID `json:"taskId,omitempty"`
}

// promptFor returns those of a turn's words that the conversation lacks.
func (c Conversation) promptFor(t Turn) string {
	if t.News != "" && t.TaskID != "" && c.TaskID == t.TaskID {
		return t.News
	}
	prompt := t.Prompt
	if t.Recap != "" && c.TaskID == "" {
		prompt += "\n\n" + t.Recap
	}
	if t.News != "" {
		prompt += "\n\n" + t.News
	}
	return prompt
}

// Choices are values of a session's options, by the agent's names for them.
type Choices struct {
	Mode   string `json:"mode,omitempty"`
	Model  string `json:"model,omitempty"`
	Effort string `json:"effort,omitempty"`
}

// resumedWith returns the conversation after an agent has loaded it with these choices.
// A choice that the last turn did not leave behind is the agent's default as of now.
func (c Conversation) resumedWith(loaded Choices) Conversation {
	if loaded.Mode != c.Last.Mode {
		c.Defaults.Mode = loaded.Mode
	}
	if loaded.Model != c.Last.Model {
		c.Defaults.Model = loaded.Model
	}
	if loaded.Effort != c.Last.Effort {
		c.Defaults.Effort = loaded.Effort
	}
	return c
}
