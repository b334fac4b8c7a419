package model

import "testing"

func TestOpenAIsOwnServiceIsSpokenToThroughResponses(t *testing.T) {
	for base, want := range map[string]API{
		"":                                  Responses,
		"https://api.openai.com/v1/":        Responses,
		"https://EU.api.openai.com/v1":      Responses,
		"https://api.openai.com.example/v1": OpenAI,
		"http://127.0.0.1:11434/v1":         OpenAI,
	} {
		got := NewClient(Provider{API: OpenAI, BaseURL: base}, "m").dialect.api
		if got != want {
			t.Errorf("%q speaks %s, want %s", base, got, want)
		}
	}
}
