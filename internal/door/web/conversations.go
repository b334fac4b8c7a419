package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sessionkey"
)

const (
	conversationsPath = "/ui/chat/all"
	// The chat's menu has the latest conversations, and conversationsPath has them all, in pages.
	menuConversations, pagedConversations = 12, 50
	// unnamedPrefix begins the name in the key of a conversation that was started on this page.
	unnamedPrefix = "web-"
)

// conversationLink leads to a conversation.
type conversationLink struct{ key, name, address string }

func newChatURL(agentID string) string {
	return chatURL("agent:" + agentID + ":" + unnamedPrefix + strings.ToLower(rand.Text()[:6]))
}

// conversationName is the name that a person gave to a conversation, or else its first message.
func conversationName(key, firstWords string) string {
	agentID, name := sessionkey.Split(key)
	firstWords = plain.Fit(firstWords, 80)
	switch {
	case name == "main":
		return agentID
	case strings.HasPrefix(name, unnamedPrefix):
		name = cmp.Or(firstWords, "New conversation")
	case sessionkey.IsChat(key) && firstWords != "":
		channel, _, _ := strings.Cut(name, ":")
		name = capital(channel) + " · " + firstWords
	}
	return when(agentID != "main", agentID+" · ") + name
}

func (u *UI) linkTo(c service.ListedConversation) conversationLink {
	link := conversationLink{key: c.Key, name: conversationName(c.Key, c.FirstWords), address: chatURL(c.Key)}
	if !slices.Contains(u.Service.Config().AgentIDs(), c.AgentID) {
		link.address = sessionURL(c.Key) // Its agent is gone, so it can only be read.
	}
	return link
}

// latestConversations returns each agent's main session, and then the latest other conversations.
func (u *UI) latestConversations(ctx context.Context) (links []conversationLink, err error) {
	for _, id := range u.Service.Config().AgentIDs() {
		key := sessionkey.Main(id)
		links = append(links, conversationLink{key: key, name: conversationName(key, ""), address: chatURL(key)})
	}
	most := min(len(links)+menuConversations, api.MaxPage)
	latest, err := u.Service.Conversations(ctx, api.SessionQuery{Limit: most})
	for _, c := range latest.Conversations {
		isListed := slices.ContainsFunc(links, func(l conversationLink) bool { return l.key == c.Key })
		if !isListed && len(links) < most {
			links = append(links, u.linkTo(c))
		}
	}
	return links, err
}

func (u *UI) conversationsPage(r *http.Request) (page, error) {
	cursor := r.URL.Query().Get("cursor")
	draw := func(ctx context.Context) (parts, error) {
		found, err := u.Service.Conversations(ctx, api.SessionQuery{Limit: pagedConversations, Cursor: cursor})
		next := when(found.NextCursor != "", withQuery(conversationsPath, url.Values{"cursor": {found.NextCursor}}))
		list := conversationRows(found.Conversations, u.linkTo, when(cursor != "", conversationsPath), next)
		return parts{"conversations": list}, err
	}
	return page{
		title: "Conversations", section: "Chat",
		layout: conversationsLayout,
		feeds:  []feed{{draw: draw, topics: on(session.TopicInboxes)}},
	}, nil
}
