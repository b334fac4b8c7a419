package acp

import (
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/util/secret"
)

// outputHalf is how much of a long output is kept from its start, and from its end.
const outputHalf = 32 << 10

// commandOutput gathers a tool's output in bounded memory. Agents send it either in pieces,
// or whole in each report.
type commandOutput struct {
	head, tail []byte
	dropped    int
	// inPieces says that pieces have come. A report's text is then a summary, not the output.
	inPieces bool
	isNew    bool
}

func (o *commandOutput) append(piece string) {
	if piece == "" {
		return
	}
	if !o.inPieces {
		*o = commandOutput{inPieces: true}
	}
	o.write(piece)
}

func (o *commandOutput) replace(whole string) {
	if whole != "" && !o.inPieces {
		*o = commandOutput{}
		o.write(whole)
	}
}

func (o *commandOutput) write(text string) {
	o.isNew = true
	toHead := min(outputHalf-len(o.head), len(text))
	o.head = append(o.head, text[:toHead]...)
	o.tail = append(o.tail, text[toHead:]...)
	// Trimming only at twice the size keeps many small pieces cheap.
	if len(o.tail) > 2*outputHalf {
		o.trim()
	}
}

func (o *commandOutput) trim() {
	excess := len(o.tail) - outputHalf
	if excess > 0 {
		o.tail = append([]byte(nil), o.tail[excess:]...)
		o.dropped += excess
	}
}

// takeIfNew returns the output, or "" if it has not changed since the last call.
func (o *commandOutput) takeIfNew() string {
	if !o.isNew {
		return ""
	}
	o.isNew = false
	o.trim()
	head, gap, tail := string(o.head), "", string(o.tail)
	if o.dropped > 0 {
		head, tail = secret.TrimLastWord(head), secret.TrimFirstWord(tail)
		gap = fmt.Sprintf("\n[%d bytes are left out]\n", o.dropped+len(o.head)-len(head)+len(o.tail)-len(tail))
	}
	return strings.ToValidUTF8(head+gap+tail, "\uFFFD")
}
