package flowfile

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/flow/flowfile/variable"
)

// Text is the value of a variable. A number or a boolean stands for its text, so 1.10 keeps its zero.
type Text string

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(text []byte) error {
	*t = Text(text)
	return nil
}

// Param declares a parameter. In a file it is a table of these keys, or only its default.
type Param struct {
	// Default is nil in a checked file if, and only if, the parameter is required.
	Default     *Text  `toml:"default"`
	Required    *bool  `toml:"required"`
	Description string `toml:"description"`
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Param) UnmarshalText(text []byte) error {
	p.Default = new(Text(text))
	return nil
}

// checkParams completes the parameters. lines has the line of each.
func (f *File) checkParams(lines map[string]int) error {
	if len(f.Params) > variable.MaxCount {
		return f.errorAt(lines, "", "a flow can have at most %d parameters", variable.MaxCount)
	}
	for _, name := range variable.Names(f.Params) {
		p := f.Params[name]
		if err := variable.CheckName(name); err != nil {
			return f.errorAt(lines, name, "%v", err)
		}
		switch {
		case p.Required == nil:
		case *p.Required && p.Default != nil:
			return f.errorAt(lines, name, "the parameter %s is required and has a default; remove one", name)
		case !*p.Required:
			p.Default = cmp.Or(p.Default, new(Text("")))
		}
		p.Required = new(p.Default == nil)
		f.Params[name] = p
	}
	if err := checkValues(f.defaults()); err != nil {
		return f.errorAt(lines, "", "%v", err)
	}
	return nil
}

func checkValues(values map[string]string) error {
	for _, name := range variable.Names(values) {
		if strings.ContainsRune(values[name], 0) || !utf8.ValidString(values[name]) {
			return fmt.Errorf("the value of %s must be UTF-8 text with no NUL byte", name)
		}
	}
	return variable.CheckSize(values)
}

func (f *File) defaults() map[string]string {
	values := map[string]string{}
	for name, p := range f.Params {
		if p.Default != nil {
			values[name] = string(*p.Default)
		}
	}
	return values
}

// KnownParams returns the values that are given, and the defaults of the other parameters.
func (f *File) KnownParams(given map[string]string) (map[string]string, error) {
	values := f.defaults()
	for _, name := range variable.Names(given) {
		p, declared := f.Params[name]
		switch {
		case !declared && len(f.Params) == 0:
			return nil, fmt.Errorf("%s has no parameters; declare %.80q under [params]", f.name, name)
		case !declared:
			return nil, fmt.Errorf("%s has no parameter %.80q; it has %s", f.name, name,
				strings.Join(variable.Names(f.Params), ", "))
		// Such a value most likely comes from an unset variable.
		case p.Default == nil && strings.TrimSpace(given[name]) == "":
			return nil, fmt.Errorf("%s requires the parameter %s, and its value is empty; give one", f.name, name)
		}
		values[name] = given[name]
	}
	if err := checkValues(values); err != nil {
		return nil, fmt.Errorf("the parameters of %s: %w", f.name, err)
	}
	return values, nil
}

// AllParams is KnownParams for a run, which needs a value for each parameter.
func (f *File) AllParams(given map[string]string) (map[string]string, error) {
	values, err := f.KnownParams(given)
	if err != nil {
		return nil, err
	}
	var missing, flags []string
	for _, name := range variable.Names(f.Params) {
		if _, ok := values[name]; !ok {
			missing, flags = append(missing, name), append(flags, "--param "+name+"=VALUE")
		}
	}
	if missing != nil {
		return nil, fmt.Errorf("%s requires a value for %s; give %s", f.name, strings.Join(missing, ", "),
			strings.Join(flags, " "))
	}
	return values, nil
}

// KeptParams returns the values to give when the file replaces another, or runs again: the changes, and
// those of the old values that it still declares.
func (f *File) KeptParams(old, changes map[string]string) map[string]string {
	given := map[string]string{}
	for name, value := range old {
		if _, declared := f.Params[name]; declared {
			given[name] = value
		}
	}
	maps.Copy(given, changes)
	if len(given) == 0 {
		return nil
	}
	return given
}

// Variables returns, as NAME=value entries, the values that stand in the file's text.
func (f *File) Variables() []string {
	entries := variable.Entries(f.defaults())
	for _, step := range f.Steps {
		entries = append(entries, variable.Entries(step.Environment())...)
	}
	return entries
}

// Environment returns the key env.
func (s StepSpec) Environment() map[string]string {
	env := map[string]string{}
	for name, value := range s.Env {
		env[name] = string(value)
	}
	return env
}

func (f *File) checkEnv(s *StepSpec) error {
	if len(s.Env) == 0 {
		s.Env = nil
	}
	err := checkValues(s.Environment())
	for _, name := range variable.Names(s.Env) {
		err = cmp.Or(err, variable.CheckEnvName(name))
	}
	if err != nil {
		return f.Errorf(*s, "env", "%v", err)
	}
	return nil
}
