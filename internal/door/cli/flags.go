package cli

import (
	"errors"
	"math"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// durationFlag reads a duration as the config does.
type durationFlag time.Duration

func (d *durationFlag) String() string { return "" }
func (d *durationFlag) Type() string   { return "DURATION" }

func (d *durationFlag) Set(text string) error {
	value, err := config.ParseDuration(text)
	*d = durationFlag(value)
	return err
}

// countFlag is a whole number with a lower bound. n is nil until it is set.
type countFlag struct {
	least int
	n     *int
}

func (c *countFlag) String() string { return "" }
func (c *countFlag) Type() string   { return "N" }

func (c *countFlag) Set(text string) error {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || int(n) < c.least {
		return errors.New("it must be a whole number, " + strconv.Itoa(c.least) + " or more")
	}
	c.n = new(int(n))
	return nil
}

func (c *countFlag) or(fallback int) int {
	if c.n == nil {
		return fallback
	}
	return *c.n
}

// stringFlag refuses the empty value, which is most likely an unset variable: with
// --check "$TESTS" the task would succeed unchecked.
type stringFlag struct {
	value    *string
	anyBytes bool
}

func textFlag(value *string) *stringFlag { return &stringFlag{value: value} }
func pathFlag(value *string) *stringFlag { return &stringFlag{value: value, anyBytes: true} }

func (s *stringFlag) String() string { return "" }
func (s *stringFlag) Type() string   { return "TEXT" }

func (s *stringFlag) Set(text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return errors.New("it is empty; give a value, or leave the flag out")
	case !s.anyBytes && !utf8.ValidString(text): // JSON would change it on the way.
		return errors.New("it is not valid UTF-8")
	}
	*s.value = text
	return nil
}

// listFlag is ids with commas between them. It can be given more than once.
type listFlag []string

func (l *listFlag) String() string { return "" }
func (l *listFlag) Type() string   { return "ID,..." }

func (l *listFlag) Set(text string) error {
	for id := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(id) == "" { // As with stringFlag.
			return errors.New("an id in it is empty")
		}
		*l = append(*l, strings.Fields(id)...)
	}
	return nil
}

// envFlag is variables that go with a task, each as NAME or NAME=value.
type envFlag struct {
	names, entries []string
}

func (e *envFlag) String() string { return "" }
func (e *envFlag) Type() string   { return "NAME[=VALUE]" }

func (e *envFlag) Set(text string) error {
	names, value, hasValue := strings.Cut(text, "=")
	for name := range strings.SplitSeq(names, ",") {
		name = strings.TrimSpace(name)
		_, set := os.LookupEnv(name)
		switch {
		case name == "" || hasValue && strings.Contains(names, ","):
			return errors.New("write NAME, several with commas, or one NAME=VALUE")
		case hasValue:
			e.entries = append(e.entries, name+"="+value)
		case !set:
			return errors.New(name + " is not set here; export it, or write " + name + "=VALUE")
		}
		e.names = append(e.names, name)
	}
	return nil
}

// applyTo returns env with the values that were given.
func (e *envFlag) applyTo(env []task.OSString) []task.OSString {
	return task.OSStrings(proc.Override(task.Strings(env), e.entries))
}

// paramFlag collects the values of a flow's parameters.
type paramFlag map[string]string

func (p *paramFlag) String() string { return "" }
func (p *paramFlag) Type() string   { return "NAME[=VALUE]" }

func (p *paramFlag) Set(text string) error {
	name, value, hasValue := strings.Cut(text, "=")
	name = strings.TrimSpace(name)
	if !hasValue {
		value, hasValue = os.LookupEnv(name)
	}
	switch {
	case name == "" || !hasValue:
		return errors.New("write NAME=VALUE, or the NAME of a variable that is set here")
	case !utf8.ValidString(value):
		return errors.New("the value is not UTF-8 text")
	case *p == nil:
		*p = paramFlag{}
	}
	(*p)[name] = value
	return nil
}

func (p *paramFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().Var(p, "param", "give a parameter of the flow this value, or its value here; repeat it for more")
}

// choiceFlag is one of a few words. A wrong one is refused before a gateway starts.
type choiceFlag[T ~string] struct {
	value   *T
	name    string
	allowed []T
}

func choice[T ~string](value *T, name string, allowed ...T) *choiceFlag[T] {
	return &choiceFlag[T]{value, name, allowed}
}

func (c *choiceFlag[T]) String() string { return "" }
func (c *choiceFlag[T]) Type() string   { return c.name }

func (c *choiceFlag[T]) Set(text string) (err error) {
	*c.value, err = input.Choose("it", T(text), c.allowed...)
	return err
}

// ifSet returns nil for the empty value.
func ifSet[T ~string](value T) *T {
	if value == "" {
		return nil
	}
	return &value
}

// dollarsFlag is an amount of money, which may have a dollar sign.
type dollarsFlag float64

func (f *dollarsFlag) Type() string { return "DOLLARS" }

func (f *dollarsFlag) String() string {
	if *f == 0 {
		return ""
	}
	return strconv.FormatFloat(float64(*f), 'f', -1, 64)
}

func (f *dollarsFlag) Set(text string) error {
	amount, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(text), "$"), 64)
	if err != nil || amount <= 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
		return errors.New("give an amount above 0, such as 2.50")
	}
	*f = dollarsFlag(amount)
	return nil
}
