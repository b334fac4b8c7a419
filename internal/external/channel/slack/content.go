package slack

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/slackutilsx"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// sectionRunes fit in a block's 3,000 characters even if each must be escaped.
const sectionRunes = 3000 / len("&amp;")

// write sends a message by way of do, and again as plain text if its markup is refused.
func (s *service) write(ctx context.Context, p chat.Post, do func(context.Context, slack.MsgOption) error) error {
	return s.send(ctx, func(ctx context.Context) error {
		err := do(ctx, marked(p))
		switch code(err) {
		case "invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long", "no_text":
			return do(ctx, unmarked(p))
		}
		return err
	})
}

func marked(p chat.Post) slack.MsgOption {
	// Render makes no mentions. This is for a Part that came from anywhere else.
	text := strings.NewReplacer("<!", "&lt;!", "<@", "&lt;@").Replace(p.Markup)
	// Unless a block is verbatim, Slack makes a mention of a bare @here in it.
	return content(text, p.Buttons,
		section(&slack.TextBlockObject{Type: slack.MarkdownType, Text: text, Verbatim: true}))
}

func unmarked(p chat.Post) slack.MsgOption {
	var sections []slack.Block
	for piece := range slices.Chunk([]rune(p.Plain), sectionRunes) {
		sections = append(sections, section(plainText(slackutilsx.EscapeMessage(string(piece)))))
	}
	return slack.MsgOptionCompose(content(slackutilsx.EscapeMessage(p.Plain), p.Buttons, sections...),
		slack.MsgOptionDisableMarkdown())
}

// content uses the sections only with buttons. A message that has blocks shows its
// text in notifications alone.
func content(text string, buttons []chat.Button, sections ...slack.Block) slack.MsgOption {
	options := []slack.MsgOption{
		slack.MsgOptionText(text, false), slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl(),
	}
	var row []slack.BlockElement
	for i, b := range buttons {
		row = append(row, slack.NewButtonBlockElement(strconv.Itoa(i), b.Data, plainText(b.Label)))
	}
	if row != nil {
		options = append(options, slack.MsgOptionBlocks(append(sections, slack.NewActionBlock("", row...))...))
	}
	return slack.MsgOptionCompose(options...)
}

func section(text *slack.TextBlockObject) slack.Block { return slack.NewSectionBlock(text, nil, nil) }

func plainText(text string) *slack.TextBlockObject {
	return &slack.TextBlockObject{Type: slack.PlainTextType, Text: text}
}

func inThread(thread string) slack.MsgOption {
	if thread == "" {
		return slack.MsgOptionCompose()
	}
	return slack.MsgOptionTS(thread)
}
