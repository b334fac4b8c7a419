package model

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// A server that does not know a model's template passes the model's own markup on as text: its
// thinking, and its tool calls. This file tells that markup from an answer that only mentions it.

// thinkingTags are the pairs that models put around their thinking.
var thinkingTags = [][2]string{
	{"<think>", "</think>"},
	{"<thinking>", "</thinking>"},
	{"<thought>", "</thought>"},
	{"<reasoning>", "</reasoning>"},
	{"<seed:think>", "</seed:think>"},
	{"[THINK]", "[/THINK]"},
	{"◁think▷", "◁/think▷"},
}

var (
	// code matches a fenced block, or a span within a line.
	code = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?s:```.*?```)|`[^`\n]+`") })
	// laterThinking matches thinking that begins a line further on in a reply.
	laterThinking = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?ms)^<think>.*?(</think>\s*|\z)`)
	})
	// callMarkup matches the start of a tool call: a marker that begins a line, or one that arguments follow.
	callMarkup = sync.OnceValue(func() *regexp.Regexp {
		const marker = `(<(\w+:)?(tool_calls?|function_calls?|tool_use)>|<function=[\w.-]+>|<invoke name="[^"]*">|` +
			`\[TOOL_CALLS\]|\[TOOL_REQUEST\]|<\|(tool_call|python_tag)[\w|]*>|` +
			`<｜(tool▁call|DSML)[^>]*>|to=functions\.\w+)`
		return regexp.MustCompile(`(?m)^\s*` + marker + `|` + marker + `\s*[\w.]*[{<\[]`)
	})
	// onlyCode matches a reply that is one fenced block, and captures what is in it.
	onlyCode = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?s)^```\\w*\n(.*)```$") })
)

// withoutCode returns text with its Markdown code blanked out, and all else where it was.
func withoutCode(text string) string {
	return code().ReplaceAllStringFunc(text, func(found string) string { return strings.Repeat("_", len(found)) })
}

func trimStart(text string) string { return strings.TrimLeftFunc(text, unicode.IsSpace) }

// openThinking reports whether text begins with a thinking tag, and returns the tag that closes it.
func openThinking(text string) (closing string, opens bool) {
	for _, tags := range thinkingTags {
		if strings.HasPrefix(trimStart(text), tags[0]) {
			return tags[1], true
		}
	}
	return "", false
}

// withoutThinking returns the answer in a reply's text. closed is false if the text ends within thinking.
func withoutThinking(text string) (answer string, closed bool) {
	text = afterUnopenedThinking(text)
	for closing, opens := openThinking(text); opens; closing, opens = openThinking(text) {
		_, rest, found := strings.Cut(text, closing)
		if !found {
			return "", false
		}
		text = trimStart(rest)
	}
	if !strings.Contains(text, "\n<think>") {
		return text, true
	}
	var kept strings.Builder
	from := 0
	closed = true
	for _, at := range laterThinking().FindAllStringSubmatchIndex(withoutCode(text), -1) {
		kept.WriteString(text[from:at[0]])
		from, closed = at[1], at[3] > at[2]
	}
	return strings.TrimSpace(kept.String() + text[from:]), closed
}

// afterUnopenedThinking drops the thinking of a model whose template opens the tag in the prompt, so
// that the reply has only the closing one. A tag that stands in a sentence, as a word, closes nothing.
func afterUnopenedThinking(text string) string {
	const opening, closing = "<think>", "</think>"
	if !strings.Contains(text, closing) {
		return text
	}
	before, after, found := strings.Cut(withoutCode(text), closing)
	if !found || strings.Contains(before, opening) {
		return text
	}
	betweenSpaces := strings.HasSuffix(before, " ") && strings.HasPrefix(after, " ")
	beforePunctuation := after != "" && strings.ContainsAny(after[:1], `"'.,;:)`)
	if betweenSpaces || beforePunctuation {
		return text
	}
	return trimStart(text[len(before)+len(closing):])
}

// hasCallAsText reports whether a reply's text has a tool call in it, which nothing would run.
func hasCallAsText(text string, tools []Tool) bool {
	if len(tools) == 0 {
		return false
	}
	text = strings.TrimSpace(text)
	if strings.ContainsAny(text, "<[=") && callMarkup().MatchString(withoutCode(text)) {
		return true
	}
	match := onlyCode().FindStringSubmatch(text)
	if match != nil {
		text = strings.TrimSpace(match[1])
		namesTool := slices.ContainsFunc(tools, func(t Tool) bool { return strings.Contains(text, t.Name) })
		at := callMarkup().FindStringIndex(text)
		if at != nil && at[0] == 0 && namesTool {
			return true
		}
	}
	// Llama and Qwen Coder write a call as bare JSON, or as a list of such objects.
	var call struct {
		Name       string          `json:"name"`
		Arguments  json.RawMessage `json:"arguments"`
		Parameters json.RawMessage `json:"parameters"`
	}
	if json.NewDecoder(strings.NewReader(strings.TrimPrefix(text, "["))).Decode(&call) != nil {
		return false
	}
	offered := slices.ContainsFunc(tools, func(t Tool) bool { return t.Name == call.Name })
	return offered && (present(call.Arguments) || present(call.Parameters))
}

// preview shows a reply's text as it arrives, less the thinking that it begins with.
type preview struct {
	show func(piece string)
	// done is how much of the text has been shown or passed over.
	done int
	// closing is the tag that ends the thinking which is arriving, if any is.
	closing string
	// answering is set once the answer has begun.
	answering bool
}

// update takes the whole text so far.
func (p *preview) update(text string) {
	for p.show != nil && p.done < len(text) {
		rest := text[p.done:]
		closing, opens := openThinking(rest)
		switch {
		case p.answering:
			p.show(rest)
			p.done = len(text)
		case p.closing != "":
			at := strings.Index(rest, p.closing)
			if at < 0 {
				p.done = max(p.done, len(text)-len(p.closing)) // The tag may have begun.
				return
			}
			p.done += at + len(p.closing)
			p.closing = ""
		case opens:
			p.closing = closing
		default:
			start := trimStart(rest)
			p.done = len(text) - len(start)
			begins := func(tags [2]string) bool { return strings.HasPrefix(tags[0], start) }
			if slices.ContainsFunc(thinkingTags, begins) {
				return // It may yet become a tag.
			}
			p.answering = true
		}
	}
}
