package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/titanous/json5"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// jobsFile is where OpenClaw kept its jobs before the shared file.
const jobsFile = "cron/jobs.json"

// maxJobsFile is far more than the jobs of any installation.
const maxJobsFile = 64 << 20

func isJobsFile(path string) bool { return filepath.Ext(path) == ".json" }

// readJobsFile returns the jobs of a file that is a list of them, or an object that has one.
func readJobsFile(path string) ([]json.RawMessage, error) {
	data, err := readJSON(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Jobs []json.RawMessage `json:"jobs"`
	}
	if json.Unmarshal(data, &file.Jobs) != nil {
		_ = json.Unmarshal(data, &file) // Any other value has no jobs.
	}
	if file.Jobs == nil {
		return nil, errors.New("it has no list of jobs, as OpenClaw's " + jobsFile + " has; check the path")
	}
	return file.Jobs, nil
}

// readJobStates returns, by id, what the file beside a jobs file has on each job. A job is worth
// having without that, so a file that cannot be read counts as empty.
func readJobStates(jobsPath string) object {
	var file object
	data, _ := readJSON(strings.TrimSuffix(jobsPath, ".json") + "-state.json")
	_ = json.Unmarshal(data, &file)
	return file.object("jobs")
}

// readJSON returns a file as JSON. Like OpenClaw it also takes JSON5, with comments and trailing commas.
func readJSON(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, explainPath(err)
	}
	defer f.Close()
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(f, maxJobsFile), unicode.BOMOverride(transform.Nop)))
	if err != nil || json.Valid(data) {
		return data, err
	}
	// The JSON5 reader has no limit on nesting, and the number of brackets bounds that.
	const maxBrackets = 100_000
	var value any
	if strings.Count(string(data), "[")+strings.Count(string(data), "{") > maxBrackets {
		err = json.Unmarshal(data, new(json.RawMessage))
	} else {
		err = json5.Unmarshal(data, &value)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not a list of jobs in JSON, of at most 64 MiB: %w", err)
	}
	return json.Marshal(value)
}
