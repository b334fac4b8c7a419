package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strconv"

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
	if err := DecodeTOML(path, text.toml, c); err != nil {
		return nil, err
	}
	var err error
	if c.envFile, err = parseEnv(envPath, text.env); err != nil {
		return nil, err
	}
	if err := c.validate(); err != nil {
		return nil, &Problem{File: path, Cause: err.Error()}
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
		return nil, &Problem{File: path, Cause: "the file is over the limit of 1 MiB"}
	}
	return text, err
}

func (c *Config) validate() error {
	n := c.Gateway.MaxRunning
	if n < 1 || n > maxMaxRunning {
		return fmt.Errorf("gateway.max_running is %d; use 1 to %d", n, maxMaxRunning)
	}
	addr := c.Gateway.Listen
	if addr != "" {
		_, port, _ := net.SplitHostPort(addr)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return fmt.Errorf("gateway.listen is %q; write a host and a port, such as %q", addr, DefaultListen)
		}
	}
	cronSlots := c.Cron.MaxRunning
	if cronSlots < 1 || cronSlots > maxMaxRunning {
		return fmt.Errorf("cron.max_running is %d; use 1 to %d", cronSlots, maxMaxRunning)
	}
	if err := c.completeFleet(); err != nil {
		return err
	}
	if err := c.completeAgents(); err != nil {
		return err
	}
	if err := c.completeSandbox(); err != nil {
		return err
	}
	if err := c.completeMCP(); err != nil {
		return err
	}
	if err := c.completeProjects(); err != nil {
		return err
	}
	if err := c.completeFal(); err != nil {
		return err
	}
	return c.completeChannels()
}
