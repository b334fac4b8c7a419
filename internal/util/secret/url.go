package secret

import (
	"net/url"
	"strings"
)

const (
	// maxCredentials bounds the user, password and host of a URL together, and a password in its query.
	maxCredentials = 2 << 10
	// tokenLength is the length from which a part of a URL is taken for a token.
	tokenLength = 20

	afterScheme   = "://"
	passwordParam = "password="
)

// InURLs returns the passwords of the URLs in text, as they are written and as they are meant.
func InURLs(text string) Set {
	var set Set
	for _, span := range urlPasswords(text) {
		password := text[span.Start:span.End]
		// In postgres://postgres:postgres@db it is an ordinary word, which would be masked everywhere.
		if strings.Contains(text[max(span.Start-maxCredentials, 0):span.Start], "/"+password+":") {
			continue
		}
		set = append(set, password)
		decoded, err := url.PathUnescape(password)
		if err == nil && decoded != password {
			set = append(set, decoded)
		}
	}
	return set
}

// urlPasswords finds the passwords in "scheme://user:password@host" and "?password=".
func urlPasswords(text string) []Span {
	var spans []Span
	for _, authority := range authorities(text) {
		at := strings.LastIndexByte(text[authority.Start:authority.End], '@')
		if at < 0 {
			continue
		}
		end := authority.Start + at
		user, password, hasPassword := strings.Cut(text[authority.Start:end], ":")
		switch {
		case hasPassword && !isPlaceholder(password):
			spans = append(spans, Span{Start: end - len(password), End: end})
		case !hasPassword && len(user) >= tokenLength && !isPlaceholder(user):
			spans = append(spans, Span{Start: authority.Start, End: end}) // As in https://TOKEN@github.com.
		}
	}
	for _, value := range passwordParams(text) {
		if !isPlaceholder(text[value.Start:value.End]) {
			spans = append(spans, value)
		}
	}
	return Merge(spans)
}

// authorities finds what stands between the scheme and the path of each URL.
func authorities(text string) []Span { return wordsAfter(text, afterScheme, "/?#") }

// passwordParams finds the value of each query parameter that is named password.
func passwordParams(text string) []Span {
	return append(wordsAfter(text, "?"+passwordParam, "?&#'"), wordsAfter(text, "&"+passwordParam, "?&#'")...)
}

// wordsAfter finds what follows each marker in text, up to one of stops or a byte that no URL has.
func wordsAfter(text, marker, stops string) []Span {
	stops += "\"\\<>`"
	var words []Span
	for end := 0; ; {
		i := strings.Index(text[end:], marker)
		if i < 0 {
			return words
		}
		start := end + i + len(marker)
		end = start
		for end < min(len(text), start+maxCredentials) && text[end] > ' ' && strings.IndexByte(stops, text[end]) < 0 {
			end++
		}
		words = append(words, Span{Start: start, End: end})
	}
}

// isPlaceholder reports whether a password only stands for one, as $DB_PASSWORD or a mask does.
func isPlaceholder(password string) bool {
	const variableLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	name, isVariable := strings.CutPrefix(password, "$")
	return password == Mask || strings.Trim(password, "*") == "" ||
		strings.HasPrefix(password, "${") || strings.HasPrefix(password, "$(") ||
		isVariable && strings.Trim(name, variableLetters) == ""
}

// openURL returns how many bytes at the end of text may yet turn out to be a URL's password.
func openURL(text string) int {
	text = text[max(len(text)-maxCredentials-len("?"+passwordParam), 0):]
	open := 0
	for _, word := range append(authorities(text), passwordParams(text)...) {
		if word.End == len(text) {
			open = max(open, word.End-word.Start)
		}
	}
	return open
}

// HideURL masks the parts of a URL where credentials usually travel, and any
// known secret in the rest.
func (s Set) HideURL(u url.URL) string {
	start := u.Scheme + afterScheme
	if u.User != nil {
		start += Mask + "@"
	}
	// Many services make the path itself the credential.
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments {
		if len(segment) >= tokenLength {
			segments[i] = Mask
		}
	}
	rest := strings.Join(segments, "/")
	if u.RawQuery != "" {
		rest += "?" + Mask
	}
	return s.Hide(start + u.Host + rest)
}
