package operator

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func wantSigned(t *testing.T, secret string, posts []post) {
	t.Helper()
	for _, p := range posts {
		if err := must(standard.NewWebhook(strings.TrimSpace(secret))).Verify(p.body, p.header); err != nil {
			t.Errorf("%s: %v", p.Type, err)
		}
	}
}

func wantOneID(t *testing.T, posts []post) {
	t.Helper()
	for _, p := range posts {
		if p.id() != posts[0].id() || string(p.body) != string(posts[0].body) {
			t.Errorf("%s %s was repeated as %s %s", posts[0].id(), posts[0].body, p.id(), p.body)
		}
	}
}

func TestDelivery_RetriesUnderOneIDAcrossCrashesAndThenStops(t *testing.T) {
	t.Parallel()
	r, rc := rig.New(t), newReceiver(t)
	rc.answerBy(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	id := r.Start("run", "--webhook", rc.URL, "--", "echo ready")
	owed := r.Until(id, "a send has failed", func(t task.Task) bool { return t.DeliveryError != "" })
	if owed.Status != task.Succeeded || owed.Delivery != task.DeliveryPending {
		t.Errorf("task = %+v", owed)
	}
	wantText(t, events(r, id, task.EventDeliveryUncertain)[0].Message, "no answer came")
	r.KillGateway()
	status := r.Try("status")
	wantText(t, status.Stdout+status.Stderr, "Notices  1 not delivered yet", "1 delivery waiting")

	rc.answerWith(http.StatusNoContent)
	r.Run("gateway", "start")
	got := untilDelivery(r, id, task.Delivered)
	if got.DeliveryError != "" {
		t.Errorf("task = %+v", got)
	}
	posts := rc.await(2)
	wantOneID(t, posts)
	wantSigned(t, string(must(os.ReadFile(filepath.Join(r.Root, "webhook.secret")))), posts)

	// A destination is served in order, so a repeat would come before this notice.
	r.KillGateway()
	next := r.Start("run", "--webhook", rc.URL, "--", "true")
	untilDelivery(r, next, task.Delivered)
	later := rc.await(len(posts) + 1)[len(posts):]
	if len(later) != 1 || string(later[0].Data.ID) != next {
		t.Errorf("after the restart came %+v", later)
	}
}

func TestDelivery_FollowsThePolicyAndTheConfiguredSecret(t *testing.T) {
	t.Parallel()
	const secret = "whsec_ZXJyYW5kLXRlc3Qtc2VjcmV0LTI0Ynl0"
	r, rc := rig.New(t), newReceiver(t)
	r.Config("[webhook]\nsecret_env = \"HOOK_SECRET\"")
	check(os.WriteFile(filepath.Join(r.Root, "errand.env"), []byte("HOOK_SECRET="+secret+"\n"), 0o600))
	c, ctx := r.Client(), t.Context()
	var id string
	for _, policy := range []task.NotifyPolicy{task.Silent, task.DoneOnly, task.StateChanges} {
		id = string(must(c.Register(ctx,
			api.Register{Common: api.Common{Webhook: rc.URL, Notify: policy}, Text: string(policy)})).ID)
		must(c.Report(ctx, id, api.Report{Progress: "half"}))
		if policy == task.StateChanges {
			rc.await(3) // The end would replace progress that is still unsent.
		}
		must(c.End(ctx, id, api.End{Status: task.TimedOut}))
	}
	untilDelivery(r, id, task.Delivered)
	var got []string
	for _, p := range rc.await(4) {
		got = append(got, p.Data.Text+" "+p.Type)
	}
	want := []string{
		"done_only task.timed_out", "state_changes task.running", "state_changes task.progress",
		"state_changes task.timed_out",
	}
	if !slices.Equal(got, want) {
		t.Errorf("posts = %q", got)
	}
	wantSigned(t, secret, rc.await(4))
}

func TestDelivery_ARefusedResultCanBeSentAgainOrDismissed(t *testing.T) {
	t.Parallel()
	r, rc := rig.New(t), newReceiver(t)
	rc.answerWith(http.StatusGone)
	wanted := r.Start("run", "--webhook", rc.URL, "--", "echo once >> runs")
	got := untilDelivery(r, wanted, task.DeliveryFailed)
	wantText(t, got.DeliveryError, "410 Gone")
	if got.Status != task.Succeeded {
		t.Errorf("task = %+v", got)
	}
	r.KillGateway()
	unwanted := r.Start("run", "--webhook", rc.URL, "--", "true")
	untilDelivery(r, unwanted, task.DeliveryFailed)
	found := findings(r)
	if len(found) != 2 || found[0].Code != api.DeliveryFailed ||
		len(ask[api.TaskPage](r, "tasks", "list", "--status", "blocked").Tasks) != 2 {
		t.Fatalf("findings = %+v", found)
	}

	rc.answerWith(http.StatusOK)
	r.Run("tasks", "dismiss", unwanted)
	r.Run(strings.Fields(findings(r)[0].Remedy)[1:]...)
	untilDelivery(r, wanted, task.Delivered)
	posts := rc.await(3)
	wantOneID(t, []post{posts[0], posts[2]})
	if len(posts) != 3 || line(r, "runs") != "once" || len(findings(r)) != 0 ||
		r.Show(unwanted).Delivery != task.DeliveryDismissed {
		t.Errorf("%d posts; findings = %+v", len(posts), findings(r))
	}
	wantText(t, r.Try("tasks", "retry", wanted).Stderr, "no undelivered result")
}

func TestDelivery_AHangingEndpointDelaysNoOtherAndNoStop(t *testing.T) {
	t.Parallel()
	r, hanging, sound := rig.New(t), newReceiver(t), newReceiver(t)
	hanging.answerBy(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	stuck := r.Start("run", "--webhook", hanging.URL, "--", "true")
	hanging.await(1)
	sound.wantOnly(r, r.Start("run", "--webhook", sound.URL, "--", "true"), "task.succeeded")
	r.Run("gateway", "stop")
	// Had either waited, the first send would have ended with its timeout instead.
	wantText(t, events(r, stuck, task.EventDeliveryUncertain)[0].Message, "the gateway stopped")
}

func TestDelivery_KeepsAWebhooksPasswordOutOfTheRecord(t *testing.T) {
	t.Parallel()
	const password = "sample-secret-1"
	r, rc := rig.New(t), newReceiver(t)
	rc.answerWith(http.StatusGone)
	id := r.Start("run", "--webhook", strings.Replace(rc.URL, "//", "//me:"+password+"@", 1), "--", "true")
	untilDelivery(r, id, task.DeliveryFailed)
	p := rc.await(1)[0]
	_, got, _ := (&http.Request{Header: p.header}).BasicAuth()
	if got != password {
		t.Errorf("the endpoint got the password %q", got)
	}
	told := string(p.body) + r.Run("tasks", "audit", "--json") + r.Run("tasks", "events", id) +
		string(must(os.ReadFile(filepath.Join(r.Root, "gateway.log"))))
	if strings.Contains(told, password) {
		t.Errorf("the password is in %s", told)
	}
}

func TestDelivery_ANotifyCommandThatFailsCanBeMended(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	notifyWith := func(script string) { r.Config("[notify]\ncommand = ['sh', '-c', '" + script + "']") }
	r.Config("[notify]\ncommand = ['no-such-program']")
	id := r.Start("run", "--label", "build", "--", "echo broken; exit 3")
	wantText(t, untilDelivery(r, id, task.DeliveryFailed).DeliveryError, "no-such-program")

	notifyWith("echo no display >&2; exit 1")
	r.Run("tasks", "retry", id)
	r.Until(id, "the command's complaint is stored", func(t task.Task) bool {
		return t.Delivery == task.DeliveryPending && strings.Contains(t.DeliveryError, "exit status 1: no display")
	})

	notifyWith(`echo "$0" >> ` + r.Dir + "/notices")
	r.Try("tasks", "retry", id) // It is refused if the outbox was quicker.
	untilDelivery(r, id, task.Delivered)
	wantText(t, line(r, "notices"), "Task "+id[:8]+" (build) failed", "exit 3: broken")
}
