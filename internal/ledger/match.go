package ledger

import (
	"strings"
	"unicode"

	"github.com/errand-run/errand/internal/sqldb"
)

// This file finds text in columns, in any letter case and on either engine.

// position says whether a column may have more before the text, and after it.
type position struct{ moreBefore, moreAfter bool }

var (
	wholeText = position{}
	atStart   = position{moreAfter: true}
	anywhere  = position{moreBefore: true, moreAfter: true}
)

func (p position) around(pattern, wildcard string) string {
	if p.moreBefore {
		pattern = wildcard + pattern
	}
	if p.moreAfter {
		pattern += wildcard
	}
	return pattern
}

// addMatch adds the term that one of some columns has a text.
func (r Reader) addMatch(where *sqldb.Where, at position, text string, columns ...string) {
	where.Add(`(` + r.matchTerm(where, at, text, columns...) + `)`)
}

// matchTerm returns the term that addMatch adds, and binds its argument.
func (r Reader) matchTerm(where *sqldb.Where, at position, text string, columns ...string) string {
	compare, pattern := r.patternFor(at, text)
	return compare.anyOf(columns, where.Bind(pattern))
}

// comparison is an operator that matches a pattern.
type comparison string

const like, glob, ilike comparison = "LIKE", "GLOB", "ILIKE"

// anyOf returns the term that one of some columns matches a pattern, which is given as SQL.
func (c comparison) anyOf(columns []string, pattern string) string {
	test := ` ` + string(c) + ` ` + pattern
	if c != glob {
		test += ` ESCAPE '\'`
	}
	return strings.Join(columns, test+` OR `) + test
}

var escapeLike = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

func (r Reader) patternFor(at position, text string) (comparison, string) {
	switch {
	case r.Dialect() == sqldb.PostgreSQL:
		return ilike, at.around(escapeLike.Replace(text), "%")
	case strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }):
		return glob, at.around(globInAnyCase(text), "*") // SQLite's LIKE ignores letter case in ASCII only.
	}
	return like, at.around(escapeLike.Replace(text), "%")
}

// globInAnyCase returns a GLOB pattern for a text in any letter case.
func globInAnyCase(text string) string {
	var pattern []rune
	for _, r := range text {
		if !unicode.IsLetter(r) && !strings.ContainsRune("*?[", r) {
			pattern = append(pattern, r)
			continue
		}
		pattern = append(pattern, '[', r)
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			pattern = append(pattern, other)
		}
		pattern = append(pattern, ']')
	}
	return string(pattern)
}
