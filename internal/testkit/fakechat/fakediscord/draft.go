package fakediscord

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/testkit/fakechat"
)

const maxFile = 10 << 20

var (
	mention = regexp.MustCompile(`@everyone|@here|<@[!&]?\d+>`)
	// In turn: a code block, inline code, an escape, a link, a bare link, and a mark.
	markup = regexp.MustCompile("(?s)```(?:[\\w+-]*\n)?(.*?)\n?```|``(.+?)``|`([^`]+)`" +
		`|\\([[:punct:]])|\[([^\]\\]*)\]\(<?https?:[^)]*\)|<(https?:[^>]*)>|\*+|~~|\b_+|_+\b|\x{200b}`)
)

type button struct {
	Label    string
	CustomID string `json:"custom_id"`
}

// draft is the body of a post or an edit. An edit keeps what its draft leaves out.
type draft struct {
	Content         *string
	Nonce           string
	EnforceNonce    bool `json:"enforce_nonce"`
	Components      []struct{ Components []button }
	AllowedMentions *struct{ Parse, Users, Roles []string } `json:"allowed_mentions"`

	fileName string
	file     []byte
}

func invalid(field, message string) *reply {
	causes := object{field: object{"_errors": []object{{"message": message}}}}
	return &reply{
		http.StatusBadRequest, object{"code": 50035, "message": "Invalid Form Body", "errors": causes}, http.Header{},
	}
}

// read returns the draft in a request, or what Discord refuses it with.
func read(r *http.Request) (d draft, refusal *reply) {
	var body io.Reader = r.Body
	if part, header, err := r.FormFile("files[0]"); err == nil {
		defer part.Close()
		if header.Size > maxFile {
			return d, new(no(http.StatusRequestEntityTooLarge, 40005, "Request entity too large"))
		}
		d.fileName = header.Filename
		d.file, _ = io.ReadAll(part)
		body = strings.NewReader(r.FormValue("payload_json"))
	}
	switch {
	case json.NewDecoder(body).Decode(&d) != nil:
		return d, new(no(http.StatusBadRequest, 50109, "The request body contains invalid JSON."))
	case utf8.RuneCountInString(d.text()) > 2000:
		return d, invalid("content", "Must be 2000 or fewer in length.")
	case len(d.Nonce) > 25:
		return d, invalid("nonce", "Must be 25 or fewer in length.")
	}
	for _, row := range d.Components {
		if len(d.Components) > 5 || len(row.Components) == 0 || len(row.Components) > 5 {
			return d, invalid("components", "Must be between 1 and 5 in length.")
		}
	}
	seen := map[string]bool{}
	for _, b := range d.buttons() {
		if utf8.RuneCountInString(b.Label) > 80 || b.CustomID == "" || len(b.CustomID) > 100 || seen[b.CustomID] {
			return d, invalid("components", "The label or the custom id is not valid.")
		}
		seen[b.CustomID] = true
	}
	return d, nil
}

func (d draft) text() string {
	if d.Content == nil {
		return ""
	}
	return *d.Content
}

func (d draft) buttons() (all []button) {
	for _, row := range d.Components {
		all = append(all, row.Components...)
	}
	return all
}

func (d draft) apply(m *fakechat.Message) {
	if d.Content != nil {
		allowed := d.AllowedMentions
		forbidden := allowed != nil && allowed.Parse != nil &&
			len(slices.Concat(allowed.Parse, allowed.Users, allowed.Roles)) == 0
		m.Raw, m.Text = d.text(), shown(d.text())
		m.Pings = m.Pings || !forbidden && mention.MatchString(m.Raw)
	}
	if d.Components != nil {
		m.Buttons = nil
		for _, b := range d.buttons() {
			m.Buttons = append(m.Buttons, b.Label)
		}
	}
}

// shown is near enough what Discord's client makes of a text.
func shown(raw string) string { return markup.ReplaceAllString(raw, "$1$2$3$4$5$6") }
