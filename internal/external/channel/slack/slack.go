// Package slack is a chat.Service for Slack: the Web API to send, and Socket Mode to
// listen.
package slack

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/slack-go/slack"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/channel/markup"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/secret"
)

const (
	callTimeout   = 15 * time.Second
	uploadTimeout = 2 * time.Minute
)

type service struct {
	api     *slack.Client
	listens bool
	secrets secret.Set
	log     *slog.Logger
	posts   *pace.Pacer // for each channel
	edits   *pace.Pacer // for the whole workspace
	private sync.Map    // the private chat's id, by user id
	names   sync.Map    // by user id
}

// New returns the service for an account.
func New(a chat.Account) chat.Service {
	base := strings.TrimRight(cmp.Or(a.BaseURL, slack.APIURL), "/")
	// A redirect would carry the token elsewhere, for it is in the body.
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &service{
		api: slack.New(a.Token, slack.OptionAppLevelToken(a.AppToken), slack.OptionHTTPClient(client),
			slack.OptionAPIURL(strings.TrimSuffix(base, "/api")+"/api/")),
		listens: a.AppToken != "",
		secrets: secret.Set{a.Token, a.AppToken},
		log:     cmp.Or(a.Log, slog.New(slog.DiscardHandler)),
		posts:   pace.New(time.Second, 5),
		edits:   pace.New(time.Minute/50, 20),
	}
}

func (s *service) Check(ctx context.Context) (string, error) {
	me, err := s.whoAmI(ctx)
	if err != nil {
		return "", err
	}
	if s.listens {
		err = s.query(ctx, func(ctx context.Context) error {
			_, _, err := s.api.StartSocketModeContext(ctx)
			return err
		})
		if err != nil {
			return "", aboutAppToken(err)
		}
	}
	return me.name, nil
}

func (s *service) whoAmI(ctx context.Context) (me bot, err error) {
	err = s.query(ctx, func(ctx context.Context) error {
		answer, err := s.api.AuthTestContext(ctx)
		if err != nil {
			return err
		}
		me = bot{answer.UserID, answer.User}
		return require(me.id)
	})
	return me, err
}

func (s *service) Render(markdown string) []chat.Part { return markup.Render(markdown, dialect{}) }

func (s *service) Post(ctx context.Context, to chat.Address, p chat.Post) (string, error) {
	id, err := s.waitForRateLimit(ctx, to)
	if err != nil {
		return "", err
	}
	if err := s.checkThread(ctx, id, to.Thread); err != nil {
		return "", err
	}
	var ts string
	var posted slack.Message
	err = s.write(ctx, p, func(ctx context.Context, content slack.MsgOption) (err error) {
		_, ts, posted, err = s.api.PostMessageWithResponseContext(ctx, id, content, inThread(to.Thread))
		return cmp.Or(err, require(ts))
	})
	if err != nil {
		return "", err
	}
	if to.Thread != "" && posted.Timestamp != "" && posted.ThreadTimestamp == "" {
		return "", s.deleteStrayReply(ctx, id, ts)
	}
	return ts, nil
}

func (s *service) Edit(ctx context.Context, to chat.Address, messageID string, p chat.Part) error {
	id, err := s.resolve(ctx, to.To)
	if err != nil {
		return err
	}
	if s.edits.Wait(ctx, "") != nil {
		return stopped()
	}
	return s.write(ctx, chat.Post{Part: p}, func(ctx context.Context, content slack.MsgOption) error {
		return s.update(ctx, id, messageID, content, slack.MsgOptionBlocks())
	})
}

func (s *service) update(ctx context.Context, id, ts string, content ...slack.MsgOption) error {
	// Unlike a post, an edit is by default parsed as if a person had typed it.
	_, ts, _, err := s.api.UpdateMessageContext(ctx, id, ts, append(content, slack.MsgOptionParse(false))...)
	return cmp.Or(err, require(ts))
}

// Upload takes the three steps itself, because nobody sees the file before the last:
// only that one can be uncertain, and the thread is checked just before it.
func (s *service) Upload(ctx context.Context, to chat.Address, f chat.File) error {
	if f.Name == "" || len(f.Data) == 0 {
		return &channel.Failure{Cause: "Slack takes no file that is empty or has no name", Permanent: true}
	}
	id, err := s.waitForRateLimit(ctx, to)
	if err != nil {
		return err
	}
	var fileID string
	err = s.call(ctx, uploadTimeout, false, func(ctx context.Context) error {
		slot, err := s.api.GetUploadURLExternalContext(ctx, slack.GetUploadURLExternalParameters{
			FileName: f.Name,
			FileSize: len(f.Data),
		})
		if err != nil {
			return err
		}
		fileID = slot.FileID
		return s.api.UploadToURL(ctx, slack.UploadToURLParameters{
			UploadURL: slot.UploadURL,
			Filename:  f.Name,
			Reader:    bytes.NewReader(f.Data),
		})
	})
	if err != nil {
		return err
	}
	if err := s.checkThread(ctx, id, to.Thread); err != nil {
		return err
	}
	return s.send(ctx, func(ctx context.Context) error {
		done, err := s.api.CompleteUploadExternalContext(ctx, slack.CompleteUploadExternalParameters{
			Files: []slack.FileSummary{{ID: fileID, Title: f.Name}}, Channel: id, ThreadTimestamp: to.Thread,
		})
		if err == nil && !done.Ok {
			return errEmpty
		}
		return err
	})
}

// waitForRateLimit waits until there is room for a message, and returns the conversation's id.
func (s *service) waitForRateLimit(ctx context.Context, to chat.Address) (string, error) {
	id, err := s.resolve(ctx, to.To)
	if err == nil && s.posts.Wait(ctx, id) != nil {
		err = stopped()
	}
	return id, err
}

// resolve turns a person's id into that of their private chat, which edits and
// uploads need.
func (s *service) resolve(ctx context.Context, to string) (id string, err error) {
	if !isID(to, personKinds) {
		return to, nil
	}
	known, ok := s.private.Load(to)
	if ok {
		return known.(string), nil
	}
	err = s.query(ctx, func(ctx context.Context) error {
		opened, _, _, err := s.api.OpenConversationContext(ctx, &slack.OpenConversationParameters{Users: []string{to}})
		if opened != nil {
			id = opened.ID
		}
		return cmp.Or(err, require(id))
	})
	if err == nil {
		s.private.Store(to, id)
	}
	return id, err
}

// checkThread makes sure that a thread's first message exists. Without it Slack posts
// a reply to the whole channel, and reports success. A permalink is the way to ask
// that needs no scope and has a generous rate limit.
func (s *service) checkThread(ctx context.Context, id, thread string) error {
	if thread == "" {
		return nil
	}
	return s.query(ctx, func(ctx context.Context) error {
		link, err := s.api.GetPermalinkContext(ctx, &slack.PermalinkParameters{Channel: id, Ts: thread})
		if code(err) == "message_not_found" {
			return &channel.Failure{
				Cause:     "Slack answered message_not_found: thread " + thread + " was deleted, or is not in " + id,
				Permanent: true,
			}
		}
		return cmp.Or(err, require(link))
	})
}

// deleteStrayReply deletes a reply that lost its thread between the check and the post.
func (s *service) deleteStrayReply(ctx context.Context, id, ts string) error {
	cause := "the thread was deleted, so Slack put the message in the channel"
	err := s.query(context.WithoutCancel(ctx), func(ctx context.Context) error {
		_, _, err := s.api.DeleteMessageContext(ctx, id, ts)
		return err
	})
	if err != nil {
		return &channel.Failure{
			Cause:     fmt.Sprintf("%s; delete message %s by hand, for errand could not: %v", cause, ts, err),
			Permanent: true,
		}
	}
	return &channel.Failure{Cause: cause + ", and errand deleted it at once", Permanent: true}
}
