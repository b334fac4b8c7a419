package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/door/cli"
	"github.com/errand-run/errand/internal/flow/flowfile"
)

var (
	fenced   = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	span     = regexp.MustCompile("`([^`]+)`")
	linked   = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)`)
	ownPath  = regexp.MustCompile(`^(\./)?(bench|client|cmd|docs|e2e|examples|internal|packaging)/[\w./-]*$`)
	notOurs  = regexp.MustCompile(`"[^"$]*"|'[^']*'|mcp add.*? errand( --command errand)?`)
	oneCall  = regexp.MustCompile(`(?m)(?:^|[ (])errand ([^|;)#<>\n]*)`)
	longFlag = regexp.MustCompile(`^\[?--([a-z][a-z-]*)`)
	makeGoal = regexp.MustCompile(`^make ([a-z-]+)`)
)

// page is one file of the manual.
type page struct {
	path string
	// prose is the text outside fences, and blocks those within, by language.
	prose  string
	blocks map[string][]string
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text := read(t, path)
	p := page{path, fenced.ReplaceAllString(text, ""), map[string][]string{}}
	for _, block := range fenced.FindAllStringSubmatch(text, -1) {
		p.blocks[block[1]] = append(p.blocks[block[1]], block[2])
	}
	return p
}

func manual(t *testing.T) []page {
	t.Helper()
	all := []page{readPage(t, "README.md")}
	for _, pattern := range []string{"docs/*.md", "docs/*/*.md"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			all = append(all, readPage(t, path))
		}
	}
	return all
}

func pagesBesideTheManual(t *testing.T) []page {
	t.Helper()
	return []page{readPage(t, "CONTRIBUTING.md"), readPage(t, "CHANGELOG.md"), readPage(t, "bench/README.md")}
}

func matches(re *regexp.Regexp, text string) (found []string) {
	for _, m := range re.FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}

// anchors returns the names that GitHub gives the page's headings.
func (p page) anchors() (names []string) {
	dropped := regexp.MustCompile(`[^\w -]`)
	for _, title := range matches(heading, p.prose) {
		names = append(names, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return names
}

func TestTheManualIsShortEnoughToRead(t *testing.T) {
	t.Chdir(root)
	const limit = 24_000
	words := 0
	for _, p := range manual(t) {
		if !strings.HasPrefix(p.path, "docs/reference/") {
			words += len(strings.Fields(read(t, p.path)))
		}
	}
	if words > limit {
		t.Errorf("the manual has %d words, as wc -w counts them, and may have %d; say fewer things, or move "+
			"detail to --help or a package's comment", words, limit)
	}
}

func TestWordsForInternalsStayOnTheArchitecturePage(t *testing.T) {
	t.Chdir(root)
	// A word in italics is being explained.
	internal := regexp.MustCompile(`(?i)[^*_-]\b(ledger|shim|sweep|requester|outbox|keeper)s?\b[^*_]`)
	for _, p := range manual(t) {
		words := matches(internal, p.prose)
		if p.path != "docs/architecture.md" && words != nil {
			t.Errorf("%s uses words that a newcomer does not know: %q", p.path, words)
		}
	}
}

func TestLinksLeadSomewhereAndTheReadmeHasEveryPage(t *testing.T) {
	t.Chdir(root)
	all := manual(t)
	for _, p := range all[1:] {
		if !slices.Contains(matches(linked, all[0].prose), p.path) {
			t.Errorf("README.md has no link to %s", p.path)
		}
	}
	for _, p := range append(all, pagesBesideTheManual(t)...) {
		for _, target := range matches(linked, p.prose) {
			file, anchor, _ := strings.Cut(target, "#")
			path := p.path
			if file != "" {
				path = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.path, target)
			} else if anchor != "" && !slices.Contains(readPage(t, path).anchors(), anchor) {
				t.Errorf("%s links to %s, which has no such heading", p.path, target)
			}
		}
	}
}

func TestPathsAndMakeTargetsExist(t *testing.T) {
	t.Chdir(root)
	makefile := read(t, "Makefile")
	for _, p := range append(manual(t), pagesBesideTheManual(t)...) {
		for _, text := range matches(span, p.prose) {
			for word := range strings.FieldsSeq(text) {
				if _, err := os.Stat(strings.TrimSuffix(word, "...")); err != nil && ownPath.MatchString(word) {
					t.Errorf("%s names %s, which does not exist", p.path, word)
				}
			}
			for _, goal := range matches(makeGoal, text) {
				if !strings.Contains(makefile, "\n"+goal+":") {
					t.Errorf("%s names make %s, which the Makefile lacks", p.path, goal)
				}
			}
		}
	}
}

func TestCommandsAndTheirFlagsExist(t *testing.T) {
	t.Chdir(root)
	commands := cli.Commands()
	for _, p := range manual(t) {
		texts := p.blocks["sh"]
		for _, text := range matches(span, p.prose) {
			first, _, _ := strings.Cut(text, " ")
			if slices.Contains([]string{"tasks", "cron", "run", "spawn", "doctor"}, first) {
				text = "errand " + text
			}
			texts = append(texts, strings.ReplaceAll(text, "\n", " "))
		}
		for _, text := range texts {
			for _, line := range matches(oneCall, notOurs.ReplaceAllString(text, "TEXT")) {
				wrong := wrongWord(commands, strings.Fields(line))
				if wrong != "" {
					t.Errorf("%s has %q, but there is no %s there", p.path, "errand "+line, wrong)
				}
			}
		}
	}
}

// wrongWord returns the first word of a command line that names no command or flag.
func wrongWord(commands *cobra.Command, words []string) string {
	cmd, rest, _ := commands.Find(words)
	if len(rest) > 0 && cmd.HasSubCommands() && rest[0][0] >= 'a' && rest[0] != "shim" {
		return rest[0]
	}
	cmd.InitDefaultHelpFlag()
	for _, word := range rest[:slices.Index(append(rest, "--"), "--")] {
		name := matches(longFlag, word)
		if name != nil && cmd.Flags().Lookup(name[0]) == nil {
			return word
		}
	}
	return ""
}

func TestExamplesOfTOMLAreAccepted(t *testing.T) {
	t.Chdir(root)
	for _, p := range manual(t) {
		flow := "" // A page's later steps belong to its first flow.
		for _, text := range p.blocks["toml"] {
			var err error
			if strings.Contains(text, "[[step]]") {
				flow += text
				_, err = flowfile.Parse(p.path, flow)
			} else {
				path := filepath.Join(t.TempDir(), "errand.toml")
				if err = os.WriteFile(path, []byte(text), 0o600); err == nil {
					_, err = config.Load(path, path+".env")
				}
			}
			if err != nil {
				t.Errorf("%s: %v\n%s", p.path, err, text)
			}
		}
	}
}

func TestEveryPackageSaysWhatItOwns(t *testing.T) {
	t.Chdir(root)
	comment := regexp.MustCompile(`(?m)^// (Package|Command) \w+ .*\n(//.*\n)*package `)
	explained := map[string]bool{}
	err := filepath.WalkDir(".", func(path string, _ os.DirEntry, err error) error {
		dir := filepath.Dir(path)
		if err == nil && strings.HasSuffix(path, ".go") && !strings.Contains(path, "testdata") && path[0] != '.' {
			explained[dir] = explained[dir] || comment.MatchString(read(t, path))
		}
		return err
	})
	for dir, ok := range explained {
		if !ok {
			t.Errorf("%s has no package comment", dir)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}
