package ledger

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/sqldb"
)

// This file has the rules of a search, for every door.

// searchedColumns are those that a search looks in.
var searchedColumns = []string{`t.label`, `t.task`, `t.error`, `t.terminal_summary`}

const (
	// typedWords is as many words as a person types. A longer search was pasted.
	typedWords = 8
	// leastLastLine keeps a line such as "FAIL" from matching every pasted log.
	leastLastLine = "16"
)

// search is what a task must have, in any letter case: each word, and each phrase with any white space
// between its words.
type search struct {
	// words has those of the phrases too. The longest, which rule out the most tasks, are first.
	words, phrases []string
	// pasted, if set, is the whole search on one line. A command's record keeps only the last line of its
	// output, so a task that failed also matches if that line is in here.
	pasted string
	// byID lets a word be the start of an id.
	byID bool
}

// searchMarks evens out the double quotes, and drops the marks that errand adds where it cuts or joins lines.
var searchMarks = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`, "‟", `"`, "…", " ", "↵", " ")

// parseSearch reads a search that may choose tasks to cancel or delete.
func parseSearch(text string) (s search) {
	pieces := strings.Split(searchMarks.Replace(text), `"`)
	for i, piece := range pieces {
		words := strings.Fields(piece)
		s.words = append(s.words, words...)
		isQuoted := i%2 == 1 && i < len(pieces)-1
		if isQuoted && len(words) > 1 {
			s.phrases = append(s.phrases, strings.Join(words, " "))
		}
	}
	if len(s.words) == 0 {
		s.words = strings.Fields(text) // Marks alone are looked for as they are, or they would select every task.
	}
	slices.SortFunc(s.words, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	s.words = slices.Compact(s.words)
	if strings.Contains(strings.TrimSpace(text), "\n") {
		s.pasted = oneLine(text)
	}
	return s
}

// parseBoxSearch reads a search from a page's box, which only shows tasks, and has lost the breaks of what was pasted.
func parseBoxSearch(text string) search {
	s := parseSearch(text)
	s.byID = true
	if len(strings.Fields(text)) > typedWords {
		s.pasted = oneLine(text)
	}
	return s
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// addSearch adds the terms of a search.
func (r Reader) addSearch(where *sqldb.Where, s search) {
	if len(s.words) == 0 {
		return
	}
	var terms []string
	first := min(len(s.words), typedWords)
	for _, word := range s.words[:first] {
		term := r.matchTerm(where, anywhere, word, searchedColumns...)
		if s.byID {
			term = r.matchTerm(where, atStart, word, `t.task_id`) + ` OR ` + term
		}
		terms = append(terms, `(`+term+`)`)
	}
	var spaced []string
	for _, column := range searchedColumns {
		spaced = append(spaced, singleSpaced(column))
	}
	terms = append(terms, r.matchAllTerms(where, s.words[first:], searchedColumns)...)
	terms = append(terms, r.matchAllTerms(where, s.phrases, spaced)...)
	all := strings.Join(terms, ` AND `)
	if s.pasted != "" {
		all = `(` + all + ` OR ` + r.lastLineTerm(where, s.pasted) + `)`
	}
	where.Add(all)
}

// matchAllTerms returns the terms that each of some texts is in one of the columns. The texts go as a
// list, since every statement that differs stays prepared.
func (r Reader) matchAllTerms(where *sqldb.Where, texts, columns []string) (terms []string) {
	patterns := map[comparison][]string{}
	for _, text := range texts {
		compare, pattern := r.patternFor(anywhere, text)
		patterns[compare] = append(patterns[compare], pattern)
	}
	for _, compare := range []comparison{like, glob, ilike} {
		if patterns[compare] == nil {
			continue
		}
		list, _ := json.Marshal(patterns[compare]) // Strings cannot fail.
		placeholder := where.Bind(string(list))
		rows := `json_each(` + placeholder + `) p`
		if r.Dialect() == sqldb.PostgreSQL {
			rows = `json_array_elements_text(CAST(CAST(` + placeholder + ` AS TEXT) AS JSON)) p (value)`
		}
		terms = append(terms,
			`NOT EXISTS (SELECT 1 FROM `+rows+` WHERE (`+compare.anyOf(columns, `p.value`)+`) IS NOT TRUE)`)
	}
	return terms
}

// likeSpaces are the other white space that plain text can have, and the marks that a search drops.
const likeSpaces = "\n\t\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a" +
	"\u202f\u205f\u3000…↵"

// singleSpaced is a column with one space for each run of white space.
func singleSpaced(column string) string {
	replace := func(old, with string) { column = `REPLACE(` + column + `, '` + old + `', '` + with + `')` }
	for _, space := range likeSpaces {
		replace(string(space), " ")
	}
	// Each space gets a mark after it. Only the last mark of a run is not followed by a space.
	const mark = "\x01"
	replace(" ", " "+mark)
	replace(mark+" ", "")
	replace(mark, "")
	return column
}

// lastLineTerm returns the term that a text has what follows the cause in an error, such as "exit 1: ".
func (r Reader) lastLineTerm(where *sqldb.Where, text string) string {
	find := `INSTR`
	if r.Dialect() == sqldb.PostgreSQL {
		find = `STRPOS`
	}
	afterCause := find + `(t.error, ': ')`
	line := `RTRIM(SUBSTR(t.error, ` + afterCause + ` + 2), '…')`
	return afterCause + ` > 0 AND LENGTH(` + line + `) >= ` + leastLastLine +
		` AND ` + find + `(` + where.Bind(text) + `, ` + line + `) > 0`
}
