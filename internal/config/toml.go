package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

const (
	// maxKeys bounds the keys and tables of a file, since the decoder's time grows with their square.
	maxKeys = 10_000
	// maxUnknownKeys is how many of a file's unknown keys an error lists.
	maxUnknownKeys = 10
)

// DecodeTOML fills a struct from a file's text, and refuses keys that the struct lacks. An error
// gives the file's name, the line and the key.
func DecodeTOML[T any](name, text string, into *T) error {
	// The decoder can find unknown keys too, but reads the whole text again for each.
	c := keyCheck{name: name, text: text, root: reflect.TypeFor[T]()}
	wellFormed := c.readAll()
	if c.keys > maxKeys && c.unknown == 0 {
		return &Problem{File: name, Cause: "the file is over the limit of 10,000 keys and tables"}
	}
	if c.unknown > 0 && (wellFormed || c.keys > maxKeys) {
		more := c.unknown - len(c.errs)
		if more > 0 {
			c.errs = append(c.errs, fmt.Errorf("%s: %d more keys are unknown", name, more))
		}
		return errors.Join(c.errs...)
	}
	if err := toml.Unmarshal([]byte(text), into); err != nil {
		return explainTOML(name, err)
	}
	return nil
}

// keyCheck counts the keys of a file, and finds those that are unknown.
type keyCheck struct {
	name, text string
	root       reflect.Type

	keys, unknown int
	errs          []error
}

// tomlTable is a table in the file, and the type that it is decoded into. The type is nil if the
// table is unknown, or stands where the decoder will refuse it.
type tomlTable struct {
	path []string
	into reflect.Type
}

// readAll reports whether the text could be parsed to its end.
func (c *keyCheck) readAll() bool {
	var parser unstable.Parser
	parser.Reset([]byte(c.text))
	top := tomlTable{into: c.root}
	for table := top; parser.NextExpression(); {
		expression := parser.Expression()
		if expression.Kind == unstable.KeyValue {
			c.readValue(c.follow(table, expression), expression.Value())
		} else {
			table = c.follow(top, expression)
		}
	}
	return parser.Error() == nil
}

func (c *keyCheck) readValue(at tomlTable, value *unstable.Node) {
	if value.Kind == unstable.InlineTable {
		c.keys++
	}
	for children := value.Children(); children.Next(); {
		child := children.Node()
		if child.Kind == unstable.KeyValue {
			c.readValue(c.follow(at, child), child.Value())
		} else {
			c.readValue(at, child)
		}
	}
}

// follow returns the place that the key of a header or a pair leads to.
func (c *keyCheck) follow(at tomlTable, node *unstable.Node) tomlTable {
	at.path = slices.Clip(at.path)
	for parts := node.Key(); parts.Next(); {
		c.keys++
		if at.into == nil {
			continue
		}
		at.path = append(at.path, string(parts.Node().Data))
		var known bool
		at.into, known = typeOfKey(at.into, string(parts.Node().Data))
		if !known {
			c.addUnknown(at.path, int(parts.Node().Raw.Offset))
		}
	}
	return at
}

func (c *keyCheck) addUnknown(path []string, offset int) {
	c.unknown++
	if c.unknown > maxUnknownKeys {
		return
	}
	remedy := "correct or remove it"
	sections := sectionsOf(c.root, path[len(path)-1])
	if sections != nil {
		remedy = "that is a key of " + strings.Join(sections, " or ")
	}
	line := 1 + strings.Count(c.text[:offset], "\n")
	cause := fmt.Sprintf("unknown key %.200q; %s", strings.Join(path, "."), remedy)
	c.errs = append(c.errs, &Problem{File: c.name, Line: line, Cause: cause})
}

// typeOfKey returns the type that a key of a table is decoded into. Like the decoder, it ignores letter case.
func typeOfKey(table reflect.Type, key string) (into reflect.Type, known bool) {
	switch table.Kind() {
	case reflect.Pointer, reflect.Slice:
		return typeOfKey(table.Elem(), key)
	case reflect.Map:
		return table.Elem(), true
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(table) {
			name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
			if name != "" && name != "-" && strings.EqualFold(name, key) {
				return field.Type, true
			}
		}
		return nil, false
	}
	return nil, true
}

// sectionsOf returns the sections with a fixed name that have a key, as they are written.
func sectionsOf(root reflect.Type, key string) (sections []string) {
	for section := range root.Fields() {
		if section.Type.Kind() != reflect.Struct {
			continue
		}
		_, known := typeOfKey(section.Type, key)
		if known {
			sections = append(sections, "["+section.Tag.Get("toml")+"]")
		}
	}
	return sections
}

// explainTOML gives a decoding error its file, line and key.
func explainTOML(path string, err error) error {
	e, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return &Problem{File: path, Cause: err.Error()}
	}
	cause := strings.TrimPrefix(e.Error(), "toml: ")
	switch {
	case strings.HasPrefix(cause, "cannot decode"), strings.HasPrefix(cause, "cannot store"):
		cause = wrongType(cause)
	case strings.Contains(cause, "U+00C2"), strings.Contains(cause, "U+00E2"):
		// The decoder names only the first byte of these, which come with pasted text.
		cause = "there is a character such as a curly quote or a no-break space; type the line again"
	case strings.HasSuffix(cause, "at start of value"):
		cause += "; put text in quotes"
	}
	key := e.Key()
	if len(key) > 0 {
		cause = strings.Join(key, ".") + ": " + cause
	}
	line, _ := e.Position()
	return &Problem{File: path, Line: line, Cause: cause}
}

// wrongType restates the decoder's message about Go types as advice on what to write.
func wrongType(cause string) string {
	switch {
	case strings.Contains(cause, "map[string]flowfile."):
		return `write a table, such as { NAME = "value" }`
	case strings.HasSuffix(cause, "flowfile.Param"):
		return "write the default in quotes, or { required = true }"
	case strings.HasSuffix(cause, "[]flowfile.Text"), strings.HasSuffix(cause, "[]string"),
		strings.HasSuffix(cause, "[]config.ChatID"),
		strings.HasSuffix(cause, "[]config.HostRule"):
		return `write a list of quoted strings, such as ["a", "b"]`
	case strings.HasSuffix(cause, "string"), strings.HasSuffix(cause, "Duration"), strings.HasSuffix(cause, "Size"),
		strings.HasSuffix(cause, "flowfile.Text"):
		return "write the value in quotes"
	case strings.HasSuffix(cause, "bool"):
		return "write true or false, without quotes"
	case strings.HasSuffix(cause, "float64"):
		return "write a number, without quotes"
	case strings.HasSuffix(cause, "int"), strings.HasSuffix(cause, "int64"):
		return "write a whole number, without quotes"
	case strings.HasSuffix(cause, "slice"):
		return "write it as key = [...], not as a section"
	}
	return "this is a section; write its name in single brackets, with its keys below"
}
