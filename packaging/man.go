package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand-run/errand/internal/door/cli"
)

// manPages returns a page for a command and for each one below it.
func manPages(cmd *cobra.Command, r release) []file {
	pages := []file{{pageName(cmd) + ".1", []byte(manPage(cmd, r))}}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			pages = append(pages, manPages(sub, r)...)
		}
	}
	return pages
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func manPage(cmd *cobra.Command, r release) string {
	page := fmt.Sprintf(".TH %s 1 %s \"errand %s\" \"errand manual\"\n.nh\n.ad l\n", strings.ToUpper(pageName(cmd)),
		r.date.Format(time.DateOnly), r.version)
	section := func(title, body string) {
		if body != "" {
			page += ".SH " + title + "\n" + body
		}
	}
	section("NAME", roff(pageName(cmd)+" - "+cmd.Short))
	section("SYNOPSIS", roff(cmd.UseLine()))
	section("DESCRIPTION", paragraphs(cmp.Or(cmd.Long, cmd.Short+".")))

	var options, commands strings.Builder
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		name, usage := cli.FlagHelp(f)
		options.WriteString(".TP\n.B " + roff(name) + roff(usage))
	})
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			commands.WriteString(".TP\n" + reference(sub) + roff(sub.Short))
		}
	}
	section("OPTIONS", options.String())
	section("COMMANDS", commands.String())
	section("EXAMPLES", paragraphs(cmd.Example))
	if cmd.HasParent() {
		section("SEE ALSO", reference(cmd.Parent()))
	}
	return page
}

func reference(cmd *cobra.Command) string {
	return ".BR " + strings.TrimSpace(roff(pageName(cmd))) + " (1)\n"
}

// paragraphs fills prose, and keeps the lines of a paragraph that has indented ones.
func paragraphs(text string) string {
	var out strings.Builder
	for p := range strings.SplitSeq(strings.Trim(text, "\n"), "\n\n") {
		switch {
		case strings.Contains("\n"+p, "\n ") || strings.Contains("\n"+p, "\n\t"):
			out.WriteString(".PP\n.nf\n" + roff(p) + ".fi\n")
		case p != "":
			out.WriteString(".PP\n" + roff(p))
		}
	}
	return out.String()
}

// roff returns lines that print as they are, so that an example can be copied.
func roff(text string) string {
	special := map[rune]string{'\\': `\e`, '-': `\-`, '\'': `\(aq`, '"': `\(dq`, '`': `\(ga`, '~': `\(ti`, '^': `\(ha`}
	var out strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		if strings.HasPrefix(line, ".") {
			out.WriteString(`\&`)
		}
		for _, c := range line {
			if c > unicode.MaxASCII {
				fmt.Fprintf(&out, `\[u%04X]`, c)
			} else {
				out.WriteString(cmp.Or(special[c], string(c)))
			}
		}
		out.WriteByte('\n')
	}
	return out.String()
}
