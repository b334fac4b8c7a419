package model

import (
	"unicode"
	"unicode/utf8"
)

// Tokens estimates what a message takes of a model's context. It errs on the high
// side for prose and code, which have about four bytes to a token.
func Tokens(m Message) int {
	n := mostTokens(m.Text, m.CallID) + len(m.Images)*imageTokens
	for _, c := range m.Calls {
		n += mostTokens(c.ID, c.Name, c.Arguments)
	}
	if m.Reasoning != nil {
		n += m.Reasoning.Tokens
	}
	return n
}

// RequestTokens estimates a whole request, as Tokens does a message.
func RequestTokens(r Request) int {
	n := mostTokens(r.System)
	for _, m := range r.Messages {
		n += Tokens(m)
	}
	for _, t := range r.Tools {
		n += mostTokens(t.Name, t.Description, string(t.Schema))
	}
	return n
}

// mostTokens counts three bytes as a token, but each digit as one, as many models do. It includes
// the markers that a chat template puts around a part of a conversation.
func mostTokens(texts ...string) int {
	thirds := 0
	for _, text := range texts {
		thirds += len(text)
		for i := range len(text) {
			if '0' <= text[i] && text[i] <= '9' {
				thirds += 2
			}
		}
	}
	return 4 + (thirds+2)/3
}

// fewestTokens is a count that tokenizers do not get below: a token does not span two words, and a long
// word is several. Marks and white space are not counted, since a long run of them can be one token.
func fewestTokens(text string) int {
	const longestToken = 16 // in bytes
	words, length := 0, 0
	for _, r := range text {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) {
			length = 0
			continue
		}
		if length == 0 || length >= longestToken {
			words++
			length = 0
		}
		length += utf8.RuneLen(r)
	}
	return min(words*9/10, len(text)/5)
}

// fewestTokensIn leaves out the messages' reasoning, which a server may not show to the model.
func fewestTokensIn(messages []Message) (n int) {
	for _, m := range messages {
		n += fewestTokens(m.Text)
		for _, c := range m.Calls {
			n += fewestTokens(c.Arguments)
		}
	}
	return n
}
