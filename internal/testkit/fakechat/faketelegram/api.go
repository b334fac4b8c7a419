package faketelegram

import (
	"bytes"
	"encoding/json"
	"image"
	_ "image/jpeg" // Photos are measured.
	_ "image/png"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot/models"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakechat"
)

const (
	maxText  = 4096
	maxData  = 64
	maxPhoto = 10 << 20
	maxFile  = 50 << 20

	notModified = "message is not modified: specified new message content and reply markup are exactly the same as " +
		"a current content and reply markup of the message"
)

type answer struct {
	OK          bool       `json:"ok"`
	Result      any        `json:"result,omitempty"`
	Code        int        `json:"error_code,omitempty"`
	Description string     `json:"description,omitempty"`
	Parameters  parameters `json:"parameters,omitzero"`
}

type parameters struct {
	RetryAfter int   `json:"retry_after,omitempty"`
	MigrateTo  int64 `json:"migrate_to_chat_id,omitempty"`
}

func ok(result any) answer  { return answer{OK: true, Result: result} }
func bad(why string) answer { return refuse(http.StatusBadRequest, why) }

func refuse(code int, why string) answer {
	return answer{Code: code, Description: strings.TrimSuffix(http.StatusText(code)+": "+why, ": ")}
}

func tooMany(wait time.Duration) answer {
	seconds := max(int(math.Ceil(wait.Seconds())), 1)
	a := refuse(http.StatusTooManyRequests, "retry after "+strconv.Itoa(seconds))
	a.Parameters.RetryAfter = seconds
	return a
}

func (f *Fake) serve(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/file/") {
		f.serveFile(w, r)
		return
	}
	a := f.route(r)
	w.Header().Set("Content-Type", "application/json")
	if !a.OK {
		w.WriteHeader(a.Code)
	}
	_ = json.NewEncoder(w).Encode(a) // The caller may have gone.
}

func (f *Fake) route(r *http.Request) answer {
	given, method, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/bot"), "/")
	r.Body = http.MaxBytesReader(nil, r.Body, maxFile+1<<20)
	if err := r.ParseMultipartForm(2 * maxFile); err != nil &&
		strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		return refuse(http.StatusRequestEntityTooLarge, "")
	}
	switch {
	case !strings.Contains(given, ":"):
		return refuse(http.StatusNotFound, "")
	case given != token:
		return refuse(http.StatusUnauthorized, "")
	}
	switch method {
	case "getMe":
		return ok(botUser())
	case "getFile":
		return f.getFile(r)
	case "getUpdates":
		return f.getUpdates(r)
	case "answerCallbackQuery":
		return f.answerCallbackQuery(r)
	case "sendMessage":
		return f.try(r, method, fakechat.Try{}, f.sendMessage)
	case "editMessageText", "editMessageReplyMarkup":
		return f.try(r, method, fakechat.Try{Edit: true}, f.edit)
	case "sendPhoto", "sendVideo", "sendAudio", "sendDocument":
		return f.try(r, method, fakechat.Try{Upload: true}, f.upload)
	}
	return refuse(http.StatusNotFound, "")
}

// action does a method's own work, under the lock, in a chat that takes messages.
type action func(r *http.Request, method string, in chat.Address) answer

func (f *Fake) try(r *http.Request, method string, t fakechat.Try, act action) answer {
	t.In = chat.Address{To: r.FormValue("chat_id"), Thread: r.FormValue("message_thread_id")}
	t.Raw = r.FormValue("text")
	f.mu.Lock()
	f.calls = append(f.calls, method)
	m := f.find(t.In.To, r.FormValue("message_id"))
	if m != nil {
		t.In = m.In
	}
	decide := f.decide
	f.mu.Unlock()
	var fault fakechat.Fault
	if decide != nil {
		fault = decide(t)
	}
	switch fault.Kind {
	case fakechat.RateLimit:
		return tooMany(fault.RetryAfter)
	case fakechat.ServerError:
		return refuse(http.StatusInternalServerError, "")
	case fakechat.Refuse:
		return refuse(http.StatusForbidden, "bot is not a member of the supergroup chat")
	case fakechat.DropBefore:
		panic(http.ErrAbortHandler)
	}
	defer f.lock()()
	a := f.admit(t)
	if a.OK {
		a = act(r, method, t.In)
	}
	if fault.Kind == fakechat.DropAfter {
		panic(http.ErrAbortHandler)
	}
	return a
}

func (f *Fake) admit(t fakechat.Try) answer {
	r := f.rooms[t.In.To]
	switch {
	case r == nil:
		return bad("chat not found")
	case r.movedTo != 0:
		a := bad("group chat was upgraded to a supergroup chat")
		a.Parameters.MigrateTo = r.movedTo
		return a
	case r.removed && r.chat.Type == models.ChatTypePrivate:
		return refuse(http.StatusForbidden, "bot was blocked by the user")
	case r.removed:
		return refuse(http.StatusForbidden, "bot was kicked from the supergroup chat")
	case t.In.Thread != "" && !r.topics[t.In.Thread] && t.Edit:
		return bad("message to edit not found")
	case t.In.Thread != "" && !r.topics[t.In.Thread]:
		return bad("message thread not found")
	case !r.limiter.Allow() || !f.overall.Allow():
		return tooMany(time.Second)
	}
	return ok(nil)
}

// readText fills in a message's text, or returns why it is refused.
func readText(r *http.Request, m *message) (why string) {
	m.Raw = r.FormValue("text")
	switch r.FormValue("parse_mode") {
	case "":
		m.Text, m.Pings = m.Raw, mentions(m.Raw)
	case "HTML":
		var err error
		if m.Text, m.Pings, err = parseHTML(m.Raw); err != nil {
			return "can't parse entities: " + err.Error()
		}
	default:
		return "unsupported parse_mode"
	}
	m.Text = strings.TrimSpace(m.Text)
	switch {
	case m.Text == "":
		return "message text is empty"
	case units(m.Text) > maxText:
		return "message is too long"
	}
	return ""
}

// readButtons does the same for its buttons.
func readButtons(r *http.Request, m *message) (why string) {
	m.Buttons = nil
	raw := r.FormValue("reply_markup")
	if raw == "" {
		return ""
	}
	var keyboard models.InlineKeyboardMarkup
	if json.Unmarshal([]byte(raw), &keyboard) != nil {
		return "can't parse reply keyboard markup JSON object"
	}
	m.data = map[string]string{}
	for _, b := range slices.Concat(keyboard.InlineKeyboard...) {
		if b.CallbackData == "" || len(b.CallbackData) > maxData {
			return "BUTTON_DATA_INVALID"
		}
		m.Buttons, m.data[b.Text] = append(m.Buttons, b.Text), b.CallbackData
	}
	return ""
}

func (f *Fake) post(m *message, in chat.Address) answer {
	m.wire = f.newMessage(in, botUser())
	m.wire.Text = m.Text
	m.ID, m.In, m.At = strconv.Itoa(m.wire.ID), in, time.Now()
	f.messages = append(f.messages, m)
	return ok(m.wire)
}

func (f *Fake) sendMessage(r *http.Request, _ string, in chat.Address) answer {
	m := &message{}
	why := readText(r, m)
	if why != "" {
		return bad(why)
	}
	badButtons := readButtons(r, m)
	if badButtons != "" {
		return bad(badButtons)
	}
	return f.post(m, in)
}

// edit drops the buttons unless it is given them again, as Telegram does.
func (f *Fake) edit(r *http.Request, method string, in chat.Address) answer {
	old := f.find(in.To, r.FormValue("message_id"))
	if old == nil {
		return bad("message to edit not found")
	}
	m := *old
	if method == "editMessageText" {
		if old.File != nil {
			return bad("there is no text in the message to edit")
		}
		why := readText(r, &m)
		if why != "" {
			return bad(why)
		}
		m.Edits++
	}
	why := readButtons(r, &m)
	if why != "" {
		return bad(why)
	}
	if m.Raw == old.Raw && slices.Equal(m.Buttons, old.Buttons) {
		return bad(notModified)
	}
	m.wire.Text = m.Text
	*old = m
	return ok(m.wire)
}

func (f *Fake) upload(r *http.Request, method string, in chat.Address) answer {
	kind := strings.ToLower(strings.TrimPrefix(method, "send"))
	file, header, err := r.FormFile(kind)
	if err != nil {
		return bad("there is no " + kind + " in the request")
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	switch {
	case err != nil || len(data) == 0:
		return bad("file must be non-empty")
	case len(data) > maxFile:
		return refuse(http.StatusRequestEntityTooLarge, "")
	}
	if kind == "photo" {
		why := checkPhoto(data)
		if why != "" {
			return bad(why)
		}
	}
	return f.post(&message{Message: fakechat.Message{FileName: header.Filename, File: data}}, in)
}

func checkPhoto(data []byte) (why string) {
	c, _, err := image.DecodeConfig(bytes.NewReader(data))
	switch {
	case len(data) > maxPhoto:
		return "file is too big for a photo"
	case err != nil:
		return "IMAGE_PROCESS_FAILED"
	case c.Width+c.Height > 10000 || max(c.Width, c.Height) > 20*min(c.Width, c.Height):
		return "PHOTO_INVALID_DIMENSIONS"
	}
	return ""
}
