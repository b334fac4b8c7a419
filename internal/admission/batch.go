package admission

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// Member is one task of a batch.
type Member struct {
	Item    string
	Request task.Request
}

// Batch drafts a batch's own task, with a task for each member as its Children. spec is the request
// that the members' were made from. Its id, key, flow and notices are the batch's, and all its other
// options are each member's.
func (a *Admitter) Batch(ctx context.Context, spec Spec, members []Member) (*Draft, error) {
	memberSpec := specOfMembers(spec) // It still names its project, whose defaults each member's request lacks.
	if err := a.applyProject(&spec); err != nil {
		return nil, err
	}
	title := cmp.Or(spec.Prompt, describe.Command(task.Strings(spec.Command)), "{}")
	own, err := a.Group(ctx, specOfBatch(spec), plain.Count(len(members), "task", "tasks")+": "+title)
	if err != nil {
		return nil, err
	}
	own.Task.Batch.Total, own.Notes.Items = len(members), digest(members, own.secrets)
	if own.Children, err = a.draftMembers(ctx, own, memberSpec, members); err != nil {
		return nil, err
	}
	first := own.Children[0]
	if first.env != nil { // A built-in agent may have been given none.
		own.env = first.env
	} else {
		own.env, own.Notes.Env, own.Notes.EnvNode = nil, ledger.EnvNone, ""
	}
	own.private.Request.PassEnv, own.stdin = first.private.Request.PassEnv, first.stdin
	return own, a.CheckModelOffered(ctx, first)
}

// specOfBatch returns the options that are for a batch's own task.
func specOfBatch(spec Spec) Spec {
	own := Spec{Parent: spec.Parent, Kind: task.KindBatch, Secrets: spec.Secrets}
	own.Common = api.Common{
		TaskID: spec.TaskID, Key: spec.Key, Label: spec.Label, Requester: spec.Requester, FlowID: spec.FlowID,
		Notify: spec.Notify, Webhook: spec.Webhook, Chat: spec.Chat, SessionKey: spec.SessionKey,
		UseDefaultDestination: spec.UseDefaultDestination,
	}
	own.Env = spec.Env
	own.Request = task.Request{
		Command: spec.Command, Prompt: spec.Prompt, Dir: spec.Dir, PassEnv: spec.PassEnv, StdinBytes: len(spec.Stdin),
	}
	return own
}

// specOfMembers returns a batch's options without those that are for its own task alone.
func specOfMembers(spec Spec) Spec {
	spec.Key, spec.FlowID, spec.SessionKey = "", "", ""
	spec.Notify, spec.Webhook, spec.Chat, spec.UseDefaultDestination = task.Silent, "", api.Chat{}, false
	return spec
}

// digest identifies a batch's list. The secrets are masked first, so that it gives no way to guess them.
func digest(members []Member, secrets secret.Set) string {
	var texts []string
	for _, m := range members {
		texts = append(texts, m.Item)
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(secrets.RedactEach(texts), "\x00"))))
}

func (a *Admitter) draftMembers(ctx context.Context, own *Draft, spec Spec, members []Member) ([]*Draft, error) {
	ids := make([]task.ID, len(members))
	for i := range ids {
		ids[i] = task.ID(uuid.NewString())
	}
	slices.Sort(ids) // In this order the ledger's indexes take them a page at a time.

	drafts := make([]*Draft, len(members))
	draft := func(i int) error {
		spec := spec
		spec.TaskID, spec.Request = ids[i], members[i].Request
		d, err := a.Work(ctx, spec)
		if err == nil {
			d.joinBatch(own, members[i].Item)
		}
		drafts[i] = d
		return err
	}
	// What is wrong with the first is most likely wrong with the request, so its error names no item.
	if err := draft(0); err != nil {
		return nil, err
	}
	spec.sibling = drafts[0]
	var rest errgroup.Group
	workers := runtime.GOMAXPROCS(0)
	for worker := range workers {
		rest.Go(func() error {
			for i := 1 + worker; i < len(members); i += workers {
				if err := draft(i); err != nil {
					return forItem(i+1, err)
				}
			}
			return nil
		})
	}
	return drafts, rest.Wait()
}

func forItem(number int, err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		refusal.Message = fmt.Sprintf("item %d: %s", number, refusal.Message)
	}
	return err
}

func (d *Draft) joinBatch(own *Draft, item string) {
	d.Task.BatchID, d.Task.ParentTaskID, d.Task.OwnerKey = own.Task.ID, own.Task.ID, own.Task.OwnerKey
	d.Task.BatchItem = plain.Cut(plain.Line(d.secrets.Redact(item)), input.MaxLabel)
	origin := own.Task.Origin
	if d.Task.HasAgent() && origin != nil && origin.Channel != task.ChannelWebhook {
		d.SendTo(origin) // An agent asks for approvals where a person reads of the batch.
	}
}

// secretsFor returns what is to be masked for a task with this environment.
func (a *Admitter) secretsFor(spec Spec, env []string) secret.Set {
	if spec.sibling != nil && sameEnv(spec.sibling.env, env) {
		return spec.sibling.secrets // Searching the environment again would be most of a member's cost.
	}
	return slices.Concat(secret.InEnv(env), a.Secrets(), spec.Secrets)
}

// sameEnv ignores the variables that name a task's copies of results, which are set again as it starts.
func sameEnv(a, b []string) bool {
	withoutResults := func(env []string) []string {
		return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
			return strings.HasPrefix(entry, flowfile.ResultPrefix)
		})
	}
	return slices.Equal(a, b) || slices.Equal(withoutResults(a), withoutResults(b))
}

// saveMembers stores the private parts of a batch's members with the batch, whose environment and
// standard input they share. So a member needs no file, and no sync, until it starts.
func (a *Admitter) saveMembers(ctx context.Context, own *Draft) error {
	privates := map[task.ID]*rundir.Private{}
	for _, member := range own.Children {
		private := member.privateParts()
		if private != nil {
			privates[member.Task.ID] = private
		}
	}
	return a.Files.SaveMembers(ctx, own.Task.ID, privates)
}

// sharesFilesWith reports whether a draft is a member of a batch, and has the same environment.
func (d *Draft) sharesFilesWith(parent *Draft) bool {
	return d.Task.InBatch() && sameEnv(d.env, parent.env)
}

// batchDifference is differenceFrom for a batch's list, and for the options that only its members have.
func (a *Admitter) batchDifference(ctx context.Context, d *Draft, earlier task.Task) (string, error) {
	notes, err := a.Ledger.RequestNotes(ctx, earlier.ID)
	switch {
	case err != nil:
		return "", err
	case d.Task.LeadsBatch() != earlier.LeadsBatch():
		return "it is another kind of work", nil
	case d.Notes.Items != notes.Items:
		return "its list of items is different", nil
	}
	first, err := a.Ledger.SelectTasks(ctx, `WHERE t.batch_id = $1`+ledger.OldestFirstSQL+` LIMIT 1`, earlier.ID)
	if len(first) == 0 {
		return "", err
	}
	for _, member := range d.Children { // The first few may have been deleted.
		if member.Task.BatchItem == first[0].BatchItem {
			return a.differenceFrom(ctx, member, first[0])
		}
	}
	return "", nil
}
