package batch

import (
	"strconv"
	"strings"
)

// item is one entry of a batch's list.
type item struct {
	text string
	// number counts from 1.
	number int
}

// placeholder stands for an item, or for a part of one. They are GNU parallel's.
type placeholder struct {
	text string
	// variable is what a shell line has in its place.
	variable string
	value    func(item) string
}

var wholeItem = &placeholder{"{}", "_item", func(i item) string { return i.text }}

var placeholders = []*placeholder{
	wholeItem,
	{"{.}", "_noext", func(i item) string { return withoutExtension(i.text) }},
	{"{/}", "_base", func(i item) string { return baseName(i.text) }},
	{"{//}", "_dir", func(i item) string { return dirName(i.text) }},
	{"{/.}", "_stem", func(i item) string { return withoutExtension(baseName(i.text)) }},
	{"{#}", "_number", func(i item) string { return strconv.Itoa(i.number) }},
}

// placeholderAt returns the placeholder that text starts with, or nil.
func placeholderAt(text string) *placeholder {
	if !strings.HasPrefix(text, "{") {
		return nil
	}
	for _, p := range placeholders {
		if strings.HasPrefix(text, p.text) {
			return p
		}
	}
	return nil
}

func hasPlaceholder(text string) bool {
	for i := range len(text) {
		if placeholderAt(text[i:]) != nil {
			return true
		}
	}
	return false
}

// fill replaces the placeholders of text that no shell reads. Braces in the item stay as they are.
func fill(text string, i item) string {
	var filled strings.Builder
	for text != "" {
		p := placeholderAt(text)
		if p == nil {
			filled.WriteByte(text[0])
			text = text[1:]
			continue
		}
		filled.WriteString(p.value(i))
		text = text[len(p.text):]
	}
	return filled.String()
}

// These three work on the text alone. Package path would also tidy it, and drop the "./" that keeps
// a name from being read as an option.

func baseName(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

func withoutExtension(name string) string {
	dot := strings.LastIndexByte(name, '.')
	if dot <= strings.LastIndexByte(name, '/') {
		return name
	}
	return name[:dot]
}

func dirName(name string) string {
	trimmed := strings.TrimRight(name, "/")
	dir := strings.TrimRight(strings.TrimSuffix(trimmed, baseName(trimmed)), "/")
	switch {
	case dir != "":
		return dir
	case strings.HasPrefix(name, "/"):
		return "/"
	}
	return "."
}
