package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/util/plain"
)

const configIntro = `# errand.toml

Every key is optional, unless it says otherwise. [Configuration](../configuration.md) says where the file is, and
when an edit takes effect. A duration is written like "90s", "1h30m" or "7d", and a size like "64MiB".
`

// configWriter walks a Config that holds the defaults.
type configWriter struct {
	strings.Builder
	// comments are by "Type" and by "Type.Field", and keys by "Field".
	comments, keys map[string]string
	written        map[reflect.Type]bool
}

func configPage() (string, error) {
	w := configWriter{comments: map[string]string{}, keys: map[string]string{}, written: map[reflect.Type]bool{}}
	if err := w.readComments("internal/config"); err != nil {
		return "", err
	}
	defaults, err := defaultConfig()
	if err != nil {
		return "", err
	}
	w.section("", reflect.ValueOf(*defaults))
	return configIntro + w.String(), nil
}

// defaultConfig returns the defaults, with those that are filled in only when they are used.
func defaultConfig() (*config.Config, error) {
	c := config.Default()
	agent, err := c.Agent(config.MainAgent)
	c.Agents, c.Gateway.Listen = map[string]config.Agent{agent.ID: agent}, config.DefaultListen
	return c, err
}

func (w *configWriter) readComments(dir string) error {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return err
		}
		for _, decl := range file.Decls {
			if d, ok := decl.(*ast.GenDecl); ok && d.Tok == token.TYPE {
				w.readType(d.Specs[0].(*ast.TypeSpec), d.Doc)
			}
		}
	}
	return err
}

func (w *configWriter) readType(spec *ast.TypeSpec, doc *ast.CommentGroup) {
	fields, ok := spec.Type.(*ast.StructType)
	if !ok {
		return
	}
	w.comments[spec.Name.Name] = doc.Text()
	for _, f := range fields.Fields.List {
		if f.Tag != nil && len(f.Names) == 1 {
			w.comments[spec.Name.Name+"."+f.Names[0].Name] = f.Doc.Text()
			w.keys[f.Names[0].Name] = reflect.StructTag(strings.Trim(f.Tag.Value, "`")).Get("toml")
		}
	}
}

// section writes a table of a section's keys, and then the sections within it.
func (w *configWriter) section(name string, v reflect.Value) {
	var rows string
	var within []func()
	for _, f := range reflect.VisibleFields(v.Type()) {
		key, value := f.Tag.Get("toml"), v.FieldByIndex(f.Index)
		owner := v.Type()
		if len(f.Index) > 1 {
			owner = owner.Field(f.Index[0]).Type
		}
		switch {
		case key == "" || key == "-":
		case f.Type.Kind() == reflect.Map && f.Type.Elem().Kind() == reflect.Struct:
			entry := reflect.Zero(f.Type.Elem())
			entries := value.MapRange()
			if entries.Next() {
				entry = entries.Value()
			}
			within = append(within, func() { w.section(strings.TrimPrefix(name+"."+key+".NAME", "."), entry) })
		case name == "" && f.Type.Kind() != reflect.Struct: // It is listed in its section.
		case name == "":
			within = append(within, func() { w.section(key, value) })
		case owner != v.Type() || !w.written[owner]:
			w.written[owner] = owner != v.Type() // An embedded type's keys are listed once.
			rows += row(code(key), kindOf(f.Type), code(literal(value)), w.meaning(owner.Name(), f.Name))
		}
	}
	if name != "" {
		// A type's comment runs "T is the [t] section: what it is for."
		heading, about, _ := strings.Cut(w.comments[v.Type().Name()], " section")
		_, named, ok := strings.Cut(heading, "[")
		if ok {
			name = strings.TrimSuffix(named, "]")
		}
		fmt.Fprintf(w, "\n## [%s]\n", name)
		about = w.prose(strings.TrimLeft(about, ":. \n"))
		if about != "" {
			w.WriteString("\n" + about + "\n")
		}
	}
	if rows != "" {
		w.WriteString("\n" + row("key", "type", "default", "meaning") + row("---", "---", "---", "---") + rows)
	}
	for _, write := range within {
		write()
	}
}

// meaning returns a field's comment without the field's name.
func (w *configWriter) meaning(owner, field string) string {
	text := strings.TrimPrefix(w.comments[owner+"."+field], field+" ")
	return w.prose(strings.TrimPrefix(strings.TrimPrefix(text, "is "), "are "))
}

// goName matches a name of several words, which cannot be an English one.
var goName = regexp.MustCompile(`\b[A-Z]+[a-z]*[A-Z][A-Za-z]*\b`)

// prose makes a comment one line, in which fields are called by their keys.
func (w *configWriter) prose(comment string) string {
	text := goName.ReplaceAllStringFunc(strings.Join(strings.Fields(comment), " "), func(name string) string {
		key := w.keys[name]
		if key != "" && name != strings.ToUpper(name) {
			return code(key)
		}
		return name
	})
	first := min(1, len(text))
	return strings.ToUpper(text[:first]) + text[first:]
}

func kindOf(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[config.Duration](), reflect.TypeFor[*config.Period]():
		return "duration"
	case reflect.TypeFor[config.Size]():
		return "size"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return kindOf(t.Elem())
	case reflect.Slice:
		return "list"
	case reflect.Map:
		return "table"
	case reflect.Bool:
		return "boolean"
	case reflect.Int, reflect.Int64, reflect.Float64:
		return "number"
	}
	return "string"
}

// literal returns a default as one would write it, or "" if there is none.
func literal(v reflect.Value) string {
	if v.IsZero() {
		return ""
	}
	switch value := v.Interface().(type) {
	case config.Duration:
		return strconv.Quote(plain.Duration(value.Duration))
	case *config.Period:
		return strconv.Quote(plain.Duration(value.Duration))
	case config.Size:
		return strconv.Quote(strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(value.Bytes))))
	case config.Zone:
		return "" // It is the machine's.
	}
	return fmt.Sprintf("%#v", v.Interface())
}
