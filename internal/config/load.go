package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"reflect"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileSize   = 1 << 20
	maxMaxRunning = 10_000
)

// Load reads the config file and the env file. Either may be missing.
func Load(path, envPath string) (*Config, error) {
	text, err := readFiles(path, envPath)
	if err != nil {
		return nil, err
	}
	return text.parse(path, envPath)
}

// contents is the text of the two files.
type contents struct{ toml, env string }

func readFiles(path, envPath string) (contents, error) {
	text, err := ReadText(path)
	envText, envErr := ReadText(envPath)
	return contents{string(text), string(envText)}, cmp.Or(err, envErr)
}

func (text contents) parse(path, envPath string) (*Config, error) {
	c := Default()
	c.path = path
	if err := toml.NewDecoder(strings.NewReader(text.toml)).DisallowUnknownFields().Decode(c); err != nil {
		return nil, explainTOML(path, err, sectionsOf)
	}
	var err error
	if c.envFile, err = parseEnv(text.env); err != nil {
		return nil, fmt.Errorf("%s %w", envPath, err)
	}
	if err := c.validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// ReadText reads a file of up to 1 MiB, in UTF-8 or as its byte order mark says. One
// that does not exist is empty.
func ReadText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s: the file is over the limit of 1 MiB", path)
	}
	return text, err
}

// ExplainTOML gives a decoding error its file, line and key.
func ExplainTOML(path string, err error) error {
	return explainTOML(path, err, func(string) []string { return nil })
}

// sectionsOf returns the sections with a fixed name that have a key, as they are written.
func sectionsOf(key string) (sections []string) {
	for section := range reflect.TypeFor[Config]().Fields() {
		if section.Type.Kind() != reflect.Struct {
			continue
		}
		for field := range section.Type.Fields() {
			if field.IsExported() && field.Tag.Get("toml") == key {
				sections = append(sections, "["+section.Tag.Get("toml")+"]")
			}
		}
	}
	return sections
}

func explainTOML(path string, err error, sectionsOf func(key string) []string) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		var errs []error
		for _, e := range unknown.Errors {
			line, _ := e.Position()
			key, remedy := e.Key(), "correct or remove it"
			if sections := sectionsOf(key[len(key)-1]); sections != nil {
				remedy = "that is a key of " + strings.Join(sections, " or ")
			}
			errs = append(errs, fmt.Errorf("%s line %d: unknown key %q; %s", path, line, strings.Join(key, "."), remedy))
		}
		return errors.Join(errs...)
	}
	e, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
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
	if key := e.Key(); len(key) > 0 {
		cause = strings.Join(key, ".") + ": " + cause
	}
	line, _ := e.Position()
	return fmt.Errorf("%s line %d: %s", path, line, cause)
}

// wrongType restates the decoder's talk of Go types as what to write.
func wrongType(cause string) string {
	switch {
	case strings.HasSuffix(cause, "[]string"), strings.HasSuffix(cause, "[]config.ChatID"),
		strings.HasSuffix(cause, "[]config.HostRule"):
		return `write a list of quoted strings, such as ["a", "b"]`
	case strings.HasSuffix(cause, "string"), strings.HasSuffix(cause, "Duration"), strings.HasSuffix(cause, "Size"):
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

func (c *Config) validate() error {
	if n := c.Gateway.MaxRunning; n < 1 || n > maxMaxRunning {
		return fmt.Errorf("gateway.max_running is %d; use 1 to %d", n, maxMaxRunning)
	}
	if addr := c.Gateway.Listen; addr != "" {
		_, port, _ := net.SplitHostPort(addr)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return fmt.Errorf("gateway.listen is %q; write a host and a port, such as %q", addr, DefaultListen)
		}
	}
	if n := c.Cron.MaxRunning; n < 1 || n > maxMaxRunning {
		return fmt.Errorf("cron.max_running is %d; use 1 to %d", n, maxMaxRunning)
	}
	if err := c.settleFleet(); err != nil {
		return err
	}
	if err := c.settleAgents(); err != nil {
		return err
	}
	if err := c.settleFal(); err != nil {
		return err
	}
	return c.settleChannels()
}
