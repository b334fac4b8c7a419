package acp

import (
	"cmp"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
)

// methodSetModel is the older way to choose a model, which Gemini still has.
const methodSetModel = "session/set_model"

// option is one setting of a session. Its zero value is a setting that the agent lacks.
type option struct {
	// method is the call that sets it. With session/set_config_option, configID names it.
	method   string
	configID string
	current  string
	values   []optionValue
}

// optionValue is a value of an option, or a group of them.
type optionValue struct {
	Value string        `json:"value"`
	Name  string        `json:"name"`
	Group []optionValue `json:"options"`
}

// find returns the value that a person means by name: its id or its display name, in any letter case.
func (o option) find(name string) (string, bool) {
	if o.offers(name) {
		return name, true
	}
	for _, v := range o.values {
		if strings.EqualFold(v.Value, name) || strings.EqualFold(v.Name, name) {
			return v.Value, true
		}
	}
	return "", false
}

func (o option) offers(value string) bool {
	return value != "" && value == o.current ||
		slices.ContainsFunc(o.values, func(v optionValue) bool { return v.Value == value })
}

// list returns the values for an error message.
func (o option) list() string {
	var values []string
	for _, v := range o.values {
		values = append(values, v.Value)
	}
	return oneLine(strings.Join(values, ", "), maxEntryTextBytes)
}

// options are the settings of a session that errand changes.
type options struct {
	mode, model, effort option
}

func (o options) current() Choices {
	return Choices{Mode: o.mode.current, Model: o.model.current, Effort: o.effort.current}
}

// configOption is an option as the protocol has it.
type configOption struct {
	ID       string        `json:"id"`
	Category string        `json:"category"`
	Current  string        `json:"currentValue"`
	Values   []optionValue `json:"options"`
}

// update takes in the whole list of a session's config options.
func (o *options) update(list []configOption) {
	if len(list) == 0 {
		return
	}
	o.effort = option{} // Each model has its own levels, or none.
	byCategory := map[string]*option{"mode": &o.mode, "model": &o.model, "thought_level": &o.effort}
	for _, c := range list {
		category := cmp.Or(c.Category, c.ID)
		target := byCategory[category]
		if target == nil {
			continue
		}
		delete(byCategory, category) // The first of a category is the main one.
		*target = option{method: sdk.AgentMethodSessionSetConfigOption, configID: c.ID, current: c.Current}
		for _, v := range c.Values {
			if v.Group == nil {
				target.values = append(target.values, v)
			}
			target.values = append(target.values, v.Group...)
		}
	}
}

// sessionOffers is the result of a call that opens a session or sets one of its options.
type sessionOffers struct {
	SessionID     string         `json:"sessionId"`
	ConfigOptions []configOption `json:"configOptions"`

	// Modes and Models are what agents had before config options.
	Modes struct {
		Current   string `json:"currentModeId"`
		Available []struct {
			ID string `json:"id"`
		} `json:"availableModes"`
	} `json:"modes"`
	Models struct {
		Current   string `json:"currentModelId"`
		Available []struct {
			ID   string `json:"modelId"`
			Name string `json:"name"`
		} `json:"availableModels"`
	} `json:"models"`
}

func (s sessionOffers) options() options {
	o := options{
		mode:  option{method: sdk.AgentMethodSessionSetMode, current: s.Modes.Current},
		model: option{method: methodSetModel, current: s.Models.Current},
	}
	for _, mode := range s.Modes.Available {
		o.mode.values = append(o.mode.values, optionValue{Value: mode.ID})
	}
	for _, model := range s.Models.Available {
		o.model.values = append(o.model.values, optionValue{Value: model.ID, Name: model.Name})
	}
	o.update(s.ConfigOptions)
	return o
}
