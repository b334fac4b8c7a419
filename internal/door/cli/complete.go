package cli

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	// A shell hangs while it completes, so only so many records are read, for only so long.
	completeNewest = 200
	completeTime   = 2 * time.Second
	aboutColumns   = 60
)

// candidate is a word that the shell may offer, and what it stands for.
type candidate struct{ word, about string }

// candidateSource finds the candidates for an argument.
type candidateSource func(context.Context, reader) ([]candidate, error)

// addCompletions gives each command its completions, going by its usage line, so that a
// new command has them without asking.
func (a *App) addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.addCompletions(sub)
	}
	cmd.ValidArgsFunction = a.completeArguments
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		var complete cobra.CompletionFunc
		choices, isChoice := f.Value.(interface{ choices() []string })
		switch {
		case isChoice:
			complete = cobra.FixedCompletions(choices.choices(), cobra.ShellCompDirectiveNoFileComp)
		case f.Name == "queue":
			complete = a.completeFrom(queueNames)
		case f.Name == "after", f.Name == "after-any":
			complete = a.completeFrom(tasksIn(""))
		case f.Name == "label":
			complete = a.completeFrom(labels)
		case f.Name == "batch":
			complete = a.completeFrom(batchIDs)
		case f.Name == "since", f.Name == "until":
			complete = cobra.FixedCompletions([]string{"1h", "1d", "today", "yesterday"},
				cobra.ShellCompDirectiveNoFileComp)
		case f.Name == "session-key":
			complete = a.completeFrom(sessionKeys)
		default:
			return
		}
		_ = cmd.RegisterFlagCompletionFunc(f.Name, complete) // The flag exists, and has none yet.
	})
}

func (c *choiceFlag[T]) choices() []string { return asText(c.allowed) }

func asText[T ~string](values []T) (words []string) {
	for _, v := range values {
		words = append(words, string(v))
	}
	return words
}

func (a *App) completeArguments(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	argument := argumentAt(cmd, len(args))
	switch {
	case argument == "ID" && idsFor(cmd) != nil:
		return a.completeFrom(idsFor(cmd))(cmd, args, typed)
	case argument == "SESSION":
		return a.completeFrom(sessionKeys)(cmd, args, typed)
	case argument == "NAME" && cmd.HasParent() && cmd.Parent().Name() == "queues":
		return a.completeFrom(queueNames)(cmd, args, typed)
	case argument == "NODE":
		return a.completeFrom(nodeNames)(cmd, args, typed)
	case argument == "POLICY":
		return asText(task.NotifyPolicies()), cobra.ShellCompDirectiveNoFileComp
	case argument == "FILE", argument == "CMD", argument == "PATH":
		return nil, cobra.ShellCompDirectiveDefault
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// argumentAt returns what a command's usage line calls its nth argument.
func argumentAt(cmd *cobra.Command, n int) string {
	words := slices.DeleteFunc(strings.Fields(cmd.Use)[1:], func(w string) bool {
		return w == "--" || w != strings.ToUpper(w)
	})
	last := len(words) - 1
	if n > last {
		if last < 0 || !strings.Contains(words[last], "...") {
			return ""
		}
		n = last
	}
	return strings.Trim(words[n], "[].")
}

func idsFor(cmd *cobra.Command) candidateSource {
	switch cmd.Parent().Name() {
	case "flow":
		return flowIDs
	case "cron":
		return jobNames
	case "tasks", cmd.Root().Name():
		if slices.Contains([]string{"cancel", "approve", "deny"}, cmd.Name()) {
			return tasksIn(task.Running, task.Queued)
		}
		if cmd.Name() == "rm" {
			return tasksIn(slices.DeleteFunc(task.Statuses(), task.Status.Active)...)
		}
		return tasksIn("")
	}
	return nil
}

func (a *App) completeFrom(find candidateSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completeTime)
		defer cancel()
		var found []candidate
		if r, err := a.quietReader(ctx); err == nil {
			found, _ = find(ctx, r) // The command itself will say what is wrong.
		}
		for _, c := range found {
			if strings.HasPrefix(c.word, typed) && isShellWord(c.word) && !slices.Contains(args, c.word) {
				offers = append(offers, cobra.CompletionWithDesc(c.word, plain.Fit(plain.Line(c.about), aboutColumns)))
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// quietReader starts no gateway, makes no state root and prints nothing.
func (a *App) quietReader(ctx context.Context) (reader, error) {
	a.Stderr = io.Discard
	if remoteURL() != "" {
		return a.client()
	}
	root, err := home.Find()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(root.Ledger()); err != nil {
		return nil, err
	}
	s, _, err := a.open(ctx)
	return s, err
}

// isShellWord reports whether a word needs no quotes. Agents choose some names, and a
// shell must never be handed one that it would expand.
func isShellWord(word string) bool {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/@+"
	return word != "" && word[0] != '-' && strings.Trim(word, safe) == ""
}

// shortID shortens a UUID as tables do. An imported id may have any form, and stays whole.
func shortID[T ~string](id T) string {
	if len(id) == len("00000000-0000-0000-0000-000000000000") && id[8] == '-' {
		return string(id[:8])
	}
	return string(id)
}

func tasksIn(statuses ...task.Status) candidateSource {
	return func(ctx context.Context, r reader) (found []candidate, _ error) {
		for _, status := range statuses {
			page, err := r.Tasks(ctx, api.TaskQuery{Status: status, Limit: completeNewest})
			if err != nil {
				return nil, err
			}
			for _, t := range page.Tasks {
				found = append(found, candidate{
					shortID(t.ID), describe.Join(describe.Status(t.Status), describe.Title(t, aboutColumns)),
				})
			}
		}
		return found, nil
	}
}

func labels(ctx context.Context, r reader) ([]candidate, error) {
	return fromNewestTasks(ctx, r, func(t task.Task) string { return t.Label })
}

func batchIDs(ctx context.Context, r reader) ([]candidate, error) {
	return fromNewestTasks(ctx, r, func(t task.Task) string { return shortID(t.BatchID) })
}

// fromNewestTasks offers each word once, with the newest task that has it.
func fromNewestTasks(ctx context.Context, r reader, wordOf func(task.Task) string) (found []candidate, _ error) {
	page, err := r.Tasks(ctx, api.TaskQuery{Limit: completeNewest})
	for _, t := range page.Tasks {
		if !slices.ContainsFunc(found, func(c candidate) bool { return c.word == wordOf(t) }) {
			found = append(found, candidate{wordOf(t), t.Text})
		}
	}
	return found, err
}

func flowIDs(ctx context.Context, r reader) (found []candidate, _ error) {
	page, err := r.Flows(ctx, api.FlowQuery{Limit: completeNewest})
	for _, f := range page.Flows {
		found = append(found, candidate{shortID(f.ID), describe.Join(string(f.Status), f.Goal)})
	}
	return found, err
}

func jobNames(ctx context.Context, r reader) (found []candidate, _ error) {
	page, err := r.Jobs(ctx, api.JobQuery{All: true, Limit: completeNewest})
	named := map[string]int{}
	for _, j := range page.Jobs {
		named[strings.ToLower(j.Name)]++
	}
	for _, j := range page.Jobs {
		if isShellWord(j.Name) && named[strings.ToLower(j.Name)] == 1 {
			found = append(found, candidate{j.Name, describe.Schedule(j.Schedule)})
		} else {
			found = append(found, candidate{shortID(j.ID), j.Name})
		}
	}
	return found, err
}

func sessionKeys(ctx context.Context, r reader) (found []candidate, _ error) {
	page, err := r.Sessions(ctx, api.SessionQuery{Limit: completeNewest})
	for _, s := range page.Sessions {
		found = append(found, candidate{s.Key, string(s.Kind)})
	}
	return found, err
}

func nodeNames(ctx context.Context, r reader) (found []candidate, _ error) {
	list, err := r.Nodes(ctx)
	for _, n := range list.Nodes {
		found = append(found, candidate{n.Name, string(n.State)})
	}
	return found, err
}

func queueNames(ctx context.Context, r reader) (found []candidate, _ error) {
	list, err := r.Queues(ctx)
	for _, q := range list.Queues {
		found = append(found, candidate{q.Name, plain.Count(q.Max, "place", "places")})
	}
	return found, err
}
