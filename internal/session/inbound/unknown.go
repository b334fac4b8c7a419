package inbound

import (
	"regexp"
	"strings"
	"sync"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
)

// commandWord has the form of a command's name, which a path such as /etc/hosts lacks.
var commandWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^/[a-z0-9_-]{0,32}$`) })

// shortestTelling is as short as a word can be, if a likeness to it is to mean anything.
const shortestTelling = "/stop"

// refuseUnknownCommand returns a hint for a text that was meant as a command and is none. A sentence such as
// "/tmp is full" is for the agent, unless its first word is a slip of a command's name.
func refuseUnknownCommand(text string) error {
	const shortestSentence = 3 // in words
	words := strings.Fields(text)
	if len(words) == 0 || !commandWord().MatchString(strings.ToLower(words[0])) {
		return nil
	}
	similar := commandsLike(strings.ToLower(words[0]))
	// Short paths such as /app are the start of a command's name by chance.
	isSlip := len(similar) > 0 && len(words[0]) >= len(shortestTelling)
	if !isSlip && len(words) >= shortestSentence {
		return nil
	}
	hint := "/help lists the commands."
	if len(similar) > 0 {
		hint = "Did you mean " + describe.Choices(similar) + "?"
	}
	return input.Invalid("There is no command %s. %s To send it to the agent, put a word before it.", words[0], hint)
}

// commandsLike returns the commands that a word is the start of, or one slip away from.
func commandsLike(word string) (names []string) {
	if word == "/" {
		return nil
	}
	for _, c := range slashCommands() {
		isListed := strings.Contains(Help(), c.name)
		if isListed && (strings.HasPrefix(c.name, word) || isOneSlip(word, c.name)) {
			names = append(names, c.name)
		}
	}
	return names
}

// isOneSlip reports whether a word is a name with one letter added, dropped or changed, or with two swapped.
// Too many words are that near to a short name, so those never match.
func isOneSlip(word, name string) bool {
	if len(name) < len(shortestTelling) {
		return false
	}
	for word != "" && name != "" && word[0] == name[0] {
		word, name = word[1:], name[1:]
	}
	if word == "" || name == "" {
		return len(word)+len(name) == 1
	}
	swapped := len(word) > 1 && word[1:2]+word[:1]+word[2:] == name
	return swapped || word[1:] == name || word == name[1:] || word[1:] == name[1:]
}
